"""Train a model: `python train.py [OVERRIDE...]`. See `python train.py --help`."""

import sys

from stepwell.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
