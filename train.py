"""The same as `e2cam train`."""

import sys

from e2cam.cli.main import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])
