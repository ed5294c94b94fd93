"""Amounts of memory: as users write them, as logs show them, as devices have them."""

import math
import os
import re
from pathlib import Path

import torch

from espnet_batching.errors import BatchingError

_UNITS = {
    "": 1,
    "b": 1,
    **{f"{prefix}b": 1000**power for power, prefix in enumerate("kmgt", 1)},
    **{f"{prefix}ib": 1024**power for power, prefix in enumerate("kmgt", 1)},
}
_AMOUNT = re.compile(r"((?:\d+(?:_\d+)*\.?\d*|\.\d+)(?:e\+?\d+)?)\s*([a-z]*|%)")
_CGROUP_LIMITS = ("memory.max", "memory/memory.limit_in_bytes")


def parse_memory(amount: object, capacity: int | None = None) -> int:
    """The bytes that `amount` stands for, on a device with `capacity` bytes.

    >>> parse_memory("30 gib"), parse_memory("30GB"), parse_memory("90%", 1000)
    (32212254720, 30000000000, 900)
    """
    match = _AMOUNT.fullmatch(str(amount).strip().lower())
    units = {**_UNITS, "%": capacity / 100} if capacity else _UNITS
    count = float(match[1]) * units.get(match[2], 0) if match else 0
    if not 1 <= count < math.inf:
        raise BatchingError(
            f"max_memory is {amount!r}, which is no amount of memory. Write it as "
            "30GiB, 30GB, 500MiB, 90% (of the device) or a number of bytes."
        )
    if capacity and round(count) > capacity:
        raise BatchingError(
            f"max_memory is {amount!r}, but the device has only "
            f"{format_memory(capacity)}. It is the limit of one device: try 90%."
        )
    return round(count)


def format_memory(count: float) -> str:
    """Write bytes in a unit that `parse_memory` reads.

    >>> format_memory(3 * 2**29), format_memory(12)
    ('1.50 GiB', '12 B')
    """
    for unit in ("TiB", "GiB", "MiB", "KiB"):
        if count >= _UNITS[unit.lower()]:
            return f"{count / _UNITS[unit.lower()]:.2f} {unit}"
    return f"{count:.0f} B"


def capacity_of(device: torch.device) -> int:
    """A GPU's memory, or the machine's as far as its container may use it."""
    if device.type == "cuda":
        return torch.cuda.get_device_properties(device).total_memory
    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    for name in _CGROUP_LIMITS:
        path = Path("/sys/fs/cgroup", name)
        if path.exists() and (text := path.read_text().strip()).isdigit():
            limits.append(int(text))
    return min(limits)
