"""The same as `e2cam evaluate`."""

import sys

from e2cam.cli.main import main

if __name__ == "__main__":
    main(["evaluate", *sys.argv[1:]])
