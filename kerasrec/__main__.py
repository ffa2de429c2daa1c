"""`python -m kerasrec` is the `kerasrec` command."""

import sys

from kerasrec.cli.main import main

sys.exit(main())
