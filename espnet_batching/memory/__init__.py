"""Measure a model's memory, and price batches in bytes. Needs torch, not ESPnet."""

from espnet_batching.memory.calibration import Calibration
from espnet_batching.memory.interface import calibrate
from espnet_batching.memory.meter import PeakMeter
from espnet_batching.memory.sizes import parse_memory

__all__ = ["Calibration", "PeakMeter", "calibrate", "parse_memory"]
