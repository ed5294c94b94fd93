"""The one table of batch types."""

from espnet_batching.samplers.bucket import BucketBatchSampler
from espnet_batching.samplers.budget import BudgetBatchSampler
from espnet_batching.samplers.exact import (
    ExactSampler,
    LengthBatchSampler,
    NumElementsBatchSampler,
)
from espnet_batching.samplers.planned import PlannedSampler

_CLASSES: tuple[type[PlannedSampler | ExactSampler], ...] = (
    BudgetBatchSampler,
    BucketBatchSampler,
    NumElementsBatchSampler,
    LengthBatchSampler,
)

BATCH_TYPES = {cls.name: cls for cls in _CLASSES}
