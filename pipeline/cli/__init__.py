"""The commands and the terminal."""

from wardian.pipeline.cli.application import main

__all__ = ["main"]
