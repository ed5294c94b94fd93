"""Adds our batch types and options to ESPnet."""

from types import ModuleType


def extend(module: ModuleType) -> None:
    """Wire the plugin into one of ESPnet's modules."""
