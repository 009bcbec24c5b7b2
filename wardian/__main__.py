import sys

from wardian.pipeline.cli.application import main

if __name__ == "__main__":
    sys.exit(main())
