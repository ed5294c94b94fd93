"""The changes that turn a training's config into one for `budget`."""

import math
from typing import Any

from espnet_batching.options import at_least
from espnet_batching.report import stock
from espnet_batching.report.training import Training


def same_peak_bins(training: Training, costliest: float) -> int:
    """The `batch_bins` that caps each rank at this cost."""
    return math.ceil(costliest) * training.world_size


def to_budget(training: Training, batch_bins: int) -> dict[str, Any]:
    """For a stock type: the new values, with those that `budget` would refuse."""
    config, request = training.config, training.request({})
    changes: dict[str, Any] = {"batch_type": "budget", "batch_bins": batch_bins}
    for name in ("drop_last_iter", "shuffle_within_batch"):
        if config.get(name):
            changes[name] = False
    # Stock types ignore this limit, so it never shaped the batches before.
    if request.max_batch_size is not None:
        changes["max_batch_size"] = None
    cap = batch_bins // training.world_size
    least = at_least(request.min_batch_size, 0, "min_batch_size")
    per_rank = -(-least // training.world_size)
    if not least or (per_rank > 1 and per_rank * training.costliest > cap):
        changes["min_batch_size"] = 1
    if training.costliest > cap:
        changes["batch_conf"] = {"oversize": "keep"}
    return changes


def keep_validation(training: Training) -> dict[str, Any]:
    """If validation has settings of its own, the lines that keep it as it is.

    Those it lacks fall back to training's, whose type and number are about to change.
    """
    config = training.config
    own = [config.get(f"valid_batch_{name}") for name in ("type", "bins", "size")]
    if not any(own):
        return {}
    batch_type, bins = own[0] or training.batch_type, training.request({}).batch_bins
    changes: dict[str, Any] = {} if own[0] else {"valid_batch_type": batch_type}
    if batch_type in stock.BY_BINS and not own[1]:
        changes["valid_batch_bins"] = at_least(bins, 1, "batch_bins")
    return changes
