"""From lists of samples to padded arrays, and random crops of them."""

from espnet_batching.collate.common import CommonCollate
from espnet_batching.collate.fields import Dict, Tuple
from espnet_batching.collate.pad import Pad, Stack
from espnet_batching.collate.tensor_crop import random_crop

__all__ = ["CommonCollate", "Dict", "Pad", "Stack", "Tuple", "random_crop"]
