#!/usr/bin/env python3
"""The same as `kerasrec evaluate`."""

import sys

from kerasrec.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["evaluate", *sys.argv[1:]]))
