"""The configured batch type beside `budget`, on one measure of cost."""

import dataclasses
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from espnet_batching.errors import BatchingError
from espnet_batching.options import at_least
from espnet_batching.planning.epochs import Epoch
from espnet_batching.planning.measures import Figures, batch_costs
from espnet_batching.report.progress import Announce
from espnet_batching.report.scores import Score
from espnet_batching.report.switch import same_peak_bins, to_budget
from espnet_batching.report.training import Changes, Training
from espnet_batching.samplers.budget import BudgetBatchSampler
from espnet_batching.samplers.planned import PlannedSampler

_OTHER_BUDGETS = ("max_seconds", "max_memory")
_REPEATS_TRIED = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0)
# The options that mean the same to `bucket` and `budget`.
_SHARED_CONF = ("max_repeat", "oversize", "min_length", "max_length", "weights")


@dataclass(frozen=True)
class Comparison:
    """`changes` to the training's config give `sampler`, which `after` scores."""

    training: Training
    before: Score
    after: Score
    sampler: PlannedSampler
    changes: Changes

    @property
    def scores(self) -> tuple[Score, Score]:
        return self.before, self.after

    @property
    def cap(self) -> int:
        assert self.sampler.cap is not None
        return self.sampler.cap

    def trade(self, announce: Announce) -> Iterator[Figures]:
        """`budget`'s figures for other values of `max_repeat` that can be reached."""
        for share in _REPEATS_TRIED:
            announce(f"Planning with max_repeat {share}")
            with suppress(BatchingError):
                yield _with_max_repeat(self.training, self.changes, share).figures()


def compare(
    training: Training, batch_bins: int | None, announce: Announce
) -> Comparison:
    """A training that uses `budget` already is compared with `numel`.

    For the other types, `budget` gets `batch_bins` if that is given, numel's own
    number, or else the cost of their costliest batch.
    """
    announce(f"Making the batches of {training.batch_type}")
    changes: Changes = {}
    if training.batch_type == "bucket":
        before, changes = _from_bucket(training, batch_bins)
    elif training.batch_type != "budget":
        before = training.score_stock({}, training.lengths, training.cost)
        changes = _from_stock(training, before, batch_bins)
    announce("Planning the batches of budget")
    sampler = training.plan(changes)
    assert isinstance(sampler, BudgetBatchSampler) and sampler.cap is not None
    conf = training.request(changes).batch_conf
    options = {name: conf[name] for name in _OTHER_BUDGETS if conf.get(name)}
    after = training.score_plan(sampler, options or {"batch_bins": sampler.batch_bins})
    if training.batch_type == "budget":
        announce("Making the batches of numel")
        before = _numel_beside(training, sampler, after)
    if training.table.category is not None and before.batch_type not in (
        "folded",
        "bucket",
    ):
        training.notes.append(
            f"{before.batch_type} mixes the categories of utt2category; budget keeps "
            "them apart, which costs some room."
        )
    if after.figures.useful < before.figures.useful:
        note_cost_of_mixing(training, changes, after.figures.steps)
    return Comparison(training, under_cap(before, sampler.cap), after, sampler, changes)


def note_cost_of_mixing(training: Training, changes: Changes, steps: int) -> None:
    """Explain a loss against stock batches, if new batch-mates are its cause."""
    fewest = len(_with_max_repeat(training, changes, 1))
    if fewest < 0.99 * steps:
        training.notes.append(
            f"On this corpus, new batches in every epoch cost {steps - fewest:,} of "
            f"the {steps:,} steps. A higher batch_conf.max_repeat gives them back."
        )


def _with_max_repeat(
    training: Training, changes: Changes, share: float
) -> PlannedSampler:
    conf = {**training.request(changes).batch_conf, "max_repeat": share}
    return training.plan({**changes, "batch_conf": conf})


def under_cap(score: Score, cap: float) -> Score:
    """The same score, with its peak as a share of `cap`."""
    figures = dataclasses.replace(score.figures, peak=score.figures.costliest / cap)
    return dataclasses.replace(score, figures=figures)


def _from_stock(training: Training, before: Score, batch_bins: int | None) -> Changes:
    if training.batch_type.endswith("numel"):
        batch_bins = before.options["batch_bins"]
    # The number of `length` is in another unit, so it cannot serve for both.
    elif batch_bins is None or "batch_bins" in before.options:
        batch_bins = same_peak_bins(training, before.figures.costliest)
        training.notes.append(
            f"The cap of budget is the cost of {before.batch_type}'s costliest batch."
        )
    changes = to_budget(training, at_least(batch_bins, 1, "batch_bins"))
    if more := {
        k: v for k, v in changes.items() if k not in ("batch_type", "batch_bins")
    }:
        training.notes.append(
            f"budget also needs {_inline(more)}. `espnet-batching migrate` prints the "
            "lines to change."
        )
    return changes


def _inline(options: dict[str, Any]) -> str:
    return ", ".join(
        _inline({f"{name}.{k}": v for k, v in value.items()})
        if isinstance(value, dict)
        else f"{name}: {'null' if value is None else str(value).lower()}"
        for name, value in options.items()
    )


def _from_bucket(training: Training, batch_bins: int | None) -> tuple[Score, Changes]:
    bucket, request = training.plan({}), training.request({})
    before = training.score_plan(bucket, {"batch_size": request.batch_size})
    conf = {k: v for k, v in request.batch_conf.items() if k in _SHARED_CONF}
    if bucket.cap is not None:
        linear = dict(zip(training.table.streams, bucket.cost.linear, strict=False))
        conf["cost"] = {"linear": linear}
        training.notes.append("Costs count only the length that bucket's cap is on.")
    peak = same_peak_bins(training, bucket.cap or before.figures.costliest)
    return before, {
        "batch_type": "budget",
        "batch_bins": batch_bins or peak,
        "batch_conf": conf,
        "drop_last_iter": False,
    }


def _numel_beside(
    training: Training, sampler: BudgetBatchSampler, ours: Score
) -> Score:
    assert sampler.cap is not None
    if sampler.cost != training.cost:
        bins = batch_costs(training.lengths, training.cost, sampler.epoch(1)).mean()
        batch_bins = same_peak_bins(training, bins)
        training.notes.append(
            "Costs are in the config's own measure. numel counts bins, so it is given "
            "those of budget's average batch."
        )
    else:
        batch_bins = sampler.batch_bins * (
            training.world_size if sampler.conf.per_gpu else 1
        )
    changes = {"batch_type": "numel", "batch_bins": batch_bins}
    rows = None
    if ours.left_out or sampler.conf.weights:
        rows = np.sort(Epoch.joined(sampler.epochs(1)).rows)
        training.notes.append(
            "numel is given the utterances of an epoch of budget, so that leaving some "
            "out is no gain."
        )
    return training.score_stock(changes, sampler.lengths, sampler.cost, rows)
