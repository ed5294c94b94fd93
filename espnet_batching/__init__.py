"""Batches for ESPnet that never exceed the budget, are full, and are new each epoch."""

from importlib import import_module

# `typing` would double this module's import time, and the start-up hook imports it.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from espnet_batching.collate import random_crop as random_crop
    from espnet_batching.errors import BatchingError as BatchingError
    from espnet_batching.integration.registration import register as register
    from espnet_batching.samplers.bucket import BucketBatchSampler as BucketBatchSampler
    from espnet_batching.samplers.budget import BudgetBatchSampler as BudgetBatchSampler
    from espnet_batching.samplers.exact import LengthBatchSampler as LengthBatchSampler
    from espnet_batching.samplers.exact import (
        NumElementsBatchSampler as NumElementsBatchSampler,
    )

__version__ = "0.1.0"

_HOMES = {
    "BatchingError": "errors",
    "BucketBatchSampler": "samplers.bucket",
    "BudgetBatchSampler": "samplers.budget",
    "LengthBatchSampler": "samplers.exact",
    "NumElementsBatchSampler": "samplers.exact",
    "random_crop": "collate",
    "register": "integration.registration",
}
_SUBPACKAGES = ("collate", "memory", "streaming")

__all__ = list(_HOMES)


def __getattr__(name: str) -> object:
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    if name in _SUBPACKAGES:
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted([*globals(), *_HOMES, *_SUBPACKAGES])
