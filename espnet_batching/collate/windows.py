"""Where a random crop starts and how long it is."""

from numbers import Real

import numpy as np

from espnet_batching.errors import BatchingError
from espnet_batching.options import at_least


def check_window(
    min_ratio: float, max_ratio: float, min_seq_len: int, prefix: str = ""
) -> None:
    numbers = isinstance(min_ratio, Real) and isinstance(max_ratio, Real)
    if not (numbers and 0 <= min_ratio <= max_ratio <= 1 and max_ratio > 0):
        raise BatchingError(
            f"{prefix}min_ratio is {min_ratio!r} and {prefix}max_ratio is "
            f"{max_ratio!r}. They must satisfy 0 <= min_ratio <= max_ratio <= 1, "
            "with max_ratio above 0."
        )
    if type(min_seq_len) is not int or min_seq_len < 1:
        at_least(min_seq_len, 1, f"{prefix}min_seq_len")


def place_windows(
    lengths: np.ndarray,
    uniform: np.ndarray,
    min_ratio: float,
    max_ratio: float,
    shortest: int | np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Turn two rows of draws from [0, 1) into each sequence's start and size."""
    ratios = min_ratio + (max_ratio - min_ratio) * uniform[0]
    sizes = np.clip((lengths * ratios).astype(np.int64), shortest, lengths)
    starts = ((lengths - sizes + 1) * uniform[1]).astype(np.int64)
    return starts, sizes
