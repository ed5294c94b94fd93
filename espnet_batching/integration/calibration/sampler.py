"""The budget sampler, with a cost and a cap in bytes."""

import dataclasses

from espnet_batching.memory.calibration import cost_conf
from espnet_batching.planning.cost import Cost
from espnet_batching.samplers.budget import BudgetBatchSampler
from espnet_batching.samplers.cap import Cap
from espnet_batching.samplers.request import Request


class ByteBudgetBatchSampler(BudgetBatchSampler):
    """`batch_bins` holds bytes for each rank. Batch sizes keep their usual meaning."""

    def _make_cap(self) -> Cap:
        option = "max_memory less its fixed part and margin"
        ranks = self.settings.world_size
        return Cap(option, self.batch_bins, self.cost, "bytes", 1, ranks)


def in_bytes(
    request: Request, streams: tuple[str, ...], cost: Cost, cap: float
) -> BudgetBatchSampler:
    conf = {**request.batch_conf, "cost": cost_conf(cost, streams)}
    valid_conf = dict(request.valid_batch_conf)
    del conf["max_memory"]
    for options in (conf, valid_conf):
        # Calibration has refused what does not fit, and has measured whatever else
        # the cost puts over the cap.
        if options.get("oversize", "error") == "error":
            options["oversize"] = "keep"
    return ByteBudgetBatchSampler.from_request(
        dataclasses.replace(
            request,
            batch_bins=max(int(cap), 1),
            batch_conf=conf,
            valid_batch_conf=valid_conf,
        )
    )
