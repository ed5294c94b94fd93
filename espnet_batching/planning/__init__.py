"""Cost, cells, epochs and measures: arrays in, arrays out."""

from espnet_batching.planning.planner import plan_batches

__all__ = ["plan_batches"]
