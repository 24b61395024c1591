"""`python -m decomp` is the `primref` command."""

import sys

from decomp.cli import main

if __name__ == "__main__":
    sys.exit(main())
