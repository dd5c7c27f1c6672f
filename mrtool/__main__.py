"""`python -m mrtool`."""

import sys

from mrtool.cli import main

sys.exit(main())
