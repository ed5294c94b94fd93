"""How much longer than their shape files augmentation can make utterances."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from espnet_batching.planning.arrays import Array

_STRETCHING = ("speed_perturb", "time_stretch")
_LOWEST_SAMPLE_RATE = 8000


def worst_stretch(preprocessor: Mapping[str, Any]) -> float:
    """The largest factor that a preprocessor's `data_aug_*` options can apply.

    >>> slow = [0.5, "time_stretch", {"factor": 0.8}]
    >>> worst_stretch({"data_aug_effects": [slow], "data_aug_prob": 0.5})
    1.25
    """
    effects = preprocessor.get("data_aug_effects")
    if not effects or not preprocessor.get("data_aug_prob"):
        return 1.0
    most_applied = (preprocessor.get("data_aug_num") or [1, 1])[1]
    return math.prod(sorted(map(_stretch, effects), reverse=True)[:most_applied])


def stretched(lengths: Array, factor: float) -> Array:
    """The longest that `lengths` can become."""
    return np.ceil(lengths * factor).astype(np.int64)


def _stretch(effect: Sequence[Any]) -> float:
    if not isinstance(effect[1], str):  # A list of effects of which one is applied.
        return max(map(_stretch, effect[1]))
    factor = float(effect[2].get("factor", 1)) if effect[1] in _STRETCHING else 1.0
    if not 0 < factor < 1:
        return 1.0
    # speed_perturb rounds the new sample rate down to a whole number.
    return 1 / (
        factor - (1 / _LOWEST_SAMPLE_RATE if effect[1] == "speed_perturb" else 0)
    )
