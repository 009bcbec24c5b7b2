"""The commands and the terminal."""

import os

# HDF5 reads this as it loads. Its locks fail on many clusters, and a run holds a lock of its own.
os.environ.setdefault("HDF5_USE_FILE_LOCKING", "FALSE")

from wardian.pipeline.cli.application import main

__all__ = ["main"]
