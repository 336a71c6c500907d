"""`python -m restrap` is the `restrap` command."""

import sys

from restrap.cli import main

if __name__ == "__main__":
    sys.exit(main())
