"""The same as `visionstruct segment`."""

import sys

from visionstruct.cli.main import main

if __name__ == "__main__":
    main(["segment", *sys.argv[1:]])
