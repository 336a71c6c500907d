"""`python -m restrap` is the `restrap` command."""

import sys

from restrap.cli import main

sys.exit(main())
