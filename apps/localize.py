"""The same as `visionstruct localize`."""

import sys

from visionstruct.cli.main import main

if __name__ == "__main__":
    main(["localize", *sys.argv[1:]])
