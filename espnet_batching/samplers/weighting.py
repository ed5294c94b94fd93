"""From `batch_conf.weights` and `utt2group` to each group's part of an epoch."""

import logging

import numpy as np

from espnet_batching.errors import BatchingError, did_you_mean, first_few
from espnet_batching.planning.arrays import Array
from espnet_batching.planning.budget import Budget
from espnet_batching.planning.turns import Turns, passes_needed, take_turns
from espnet_batching.samplers.conf import WeightsConf
from espnet_batching.shapes import ShapeTable, read_labels

logger = logging.getLogger(__name__)

MAX_PASSES = 10_000
_GROUPS_LOGGED = 20


def weigh(
    table: ShapeTable,
    lengths: Array,
    rows: Array,
    strata: Array | None,
    budget: Budget,
    conf: WeightsConf,
) -> Turns:
    """Seat `rows` as the weights ask. Only rows of one stratum share a seat."""
    if conf.utt2group is not None:
        labels = read_labels(conf.utt2group, table.index)
        names, group = labels.names, labels.codes
    elif conf.shares is conf.temperature is None:
        names, group = ["all"], np.zeros(len(table), np.int8)
    else:
        raise BatchingError(
            "batch_conf.weights needs a file of 'key group' lines. Name it in"
            " batch_conf.weights.utt2group, or put an utt2group beside the first data"
            " file."
        )
    available = np.bincount(group[rows], minlength=len(names))
    shares = _shares(conf, names, available)
    size = min(available[shares > 0].sum(), conf.max_utterances or len(rows))
    wanted = shares / shares.sum() * size
    if passes_needed(wanted, available) > MAX_PASSES:
        most = (wanted / np.maximum(available, 1)).argmax()
        raise BatchingError(
            f"batch_conf.weights would repeat the {available[most]:,} utterances of"
            f" group {names[most]!r} more than the limit of {MAX_PASSES:,} times an"
            " epoch. Lower its share, or set batch_conf.weights.max_utterances."
        )
    if not shares[available > 0].all():
        rows = rows[shares[group[rows]] > 0]
    turns = take_turns(lengths, rows, strata, budget, group, wanted)
    seated = np.bincount(group[turns.seated(0)], minlength=len(names)) * turns.passes
    if seated.sum() > (conf.max_utterances or np.inf):
        raise BatchingError(
            f"batch_conf.weights.max_utterances is {conf.max_utterances:,}, too few to"
            f" hold every group in every category and bucket. Raise it to"
            f" {seated.sum():,} or more."
        )
    shown = [
        f"{names[g]}: {seated[g]:,} of {available[g]:,}"
        for g in np.flatnonzero(available)
    ]
    logger.info(
        "[train] utterances an epoch, by group:"
        f" {first_few(shown, most=_GROUPS_LOGGED)}"
    )
    return turns


def _shares(conf: WeightsConf, names: list[str], available: Array) -> Array:
    if conf.shares is None:
        # Rounded, because pow() may differ in its last digit between the ranks' CPUs.
        powers = (available / available.max()) ** (1 / (conf.temperature or 1))
        return (
            np.maximum(np.round(powers, 10), 1e-10) * (available > 0)
            if conf.temperature
            else available
        )
    where = "batch_conf.weights.shares"
    for name in sorted(conf.shares.keys() - set(names)):
        raise BatchingError(
            f"{where} names the group {name!r}, but {conf.utt2group} has only "
            f"{first_few(names)}.{did_you_mean(name, names)}"
        )
    if lacking := [
        name
        for name, n in zip(names, available, strict=True)
        if n and name not in conf.shares
    ]:
        raise BatchingError(
            f"{where} lacks {first_few(lacking)} of {conf.utt2group}. Give every group"
            " a share; 0 leaves it out."
        )
    shares = np.array([conf.shares.get(name, 0.0) for name in names]) * (available > 0)
    if not shares.any():
        raise BatchingError(
            f"{where} is {conf.shares}, which leaves no utterance. Raise a share."
        )
    return shares
