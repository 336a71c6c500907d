"""Runs every kind on the lowest versions that pyproject.toml allows, or on the highest.

Restrap is installed into an environment of its own, so it shares no compiled kernel with the
checkout. The Python is the one that runs this script. Any other arguments go to pytest.
"""

import argparse
import os
import sys
from pathlib import Path

from install import install_packages, run, say

RESOLUTIONS = {"lowest": "lowest-direct", "highest": "highest"}
TOOLS = ["hypothesis", "pytest", "pytest-timeout", "xlsxwriter"]
# Each kind and model type, here and through the service, and each library that reads or serves.
TESTS = [
    "tests/kinds/test_contract.py",
    "tests/cross_validation/test_learners.py",
    "tests/models",
    "tests/reports/test_routes.py",
    "tests/service/test_datasets.py",
    "tests/service/test_downloads.py",
    "tests/service/test_jobs.py",
    "tests/service/test_s3.py",
    "tests/service/test_transfers.py",
    "tests/tables/test_formats.py",
    "tests/tables/test_saved_frames.py",
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("versions", choices=RESOLUTIONS)
    parser.add_argument("--folder", type=Path, default=Path(".tools"), help="[%(default)s]")
    given, more = parser.parse_known_args()
    uv, environment = given.folder / "uv/bin/uv", given.folder / given.versions
    if not uv.exists():
        install_packages(given.folder / "uv", ["uv"])
    python = str(environment / "bin/python")
    install = [str(uv), "pip", "install", "--quiet", "--python", python]
    os.environ.pop("PYTHONPATH", None)
    say(f"Installing the {given.versions} versions into {environment}")
    steps = [
        [str(uv), "venv", "--quiet", "--clear", "--python", sys.executable, str(environment)],
        [*install, "--resolution", RESOLUTIONS[given.versions], ".[lightgbm,xgboost]"],
        [*install, *TOOLS],
        [python, "-c", "from restrap.core.jit import load_kernels; load_kernels()"],
        [python, "-m", "pytest", *TESTS, *more],
    ]
    sys.exit(not all(map(run, steps)))


if __name__ == "__main__":
    main()
