"""Shuffle, map, batch and prefetch a source that need not fit in memory."""

from espnet_batching.streaming.loader import DataLoader
from espnet_batching.streaming.vocab import Vocab

__all__ = ["DataLoader", "Vocab"]
