"""The `tdax` command."""

from tdax.cli.commands import main

__all__ = ["main"]
