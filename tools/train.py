#!/usr/bin/env python3
"""The same as `kerasrec train`."""

import sys

from kerasrec.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
