"""Keeps the ranks of a distributed run in step."""

from dataclasses import dataclass
from typing import Any, TypeVar

import torch

T = TypeVar("T")


@dataclass(frozen=True)
class Ranks:
    """Ranks that share what each has seen decide alike."""

    distributed: bool = False

    @property
    def first(self) -> bool:
        return not self.distributed or torch.distributed.get_rank() == 0

    def gather(self, value: T) -> list[T]:
        """Every rank's value, in the order of the ranks."""
        if not self.distributed:
            return [value]
        values: list[Any] = [None] * torch.distributed.get_world_size()
        torch.distributed.all_gather_object(values, value)
        return values

    def highest(self, value: float) -> float:
        return max(self.gather(value))
