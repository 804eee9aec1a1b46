"""The same as `visionstruct classify`."""

import sys

from visionstruct.cli.main import main

if __name__ == "__main__":
    main(["classify", *sys.argv[1:]])
