#!/usr/bin/env python3
"""The same as `kerasrec predict`."""

import sys

from kerasrec.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["predict", *sys.argv[1:]]))
