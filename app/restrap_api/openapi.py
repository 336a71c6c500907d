"""`python -m restrap_api.openapi [--check] [FILE]` writes the OpenAPI document, or checks it."""

import argparse
import json
import sys
from pathlib import Path

from restrap_api.app import bare_app


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m restrap_api.openapi")
    parser.add_argument("file", type=Path, nargs="?", default=Path("openapi/openapi.json"))
    parser.add_argument("--check", action="store_true", help="fail if the file is out of date")
    arguments = parser.parse_args()
    current = (json.dumps(bare_app().openapi(), indent=2, ensure_ascii=False) + "\n").encode()
    if not arguments.check:
        arguments.file.write_bytes(current)
    elif not arguments.file.exists() or arguments.file.read_bytes() != current:
        sys.exit(f"{arguments.file} is out of date. Run `{parser.prog}`.")


if __name__ == "__main__":
    main()
