"""Which utterances take part: filters, empty inputs, and those over the cap."""

import logging
import math

import numpy as np

from espnet_batching.errors import BatchingError, first_few
from espnet_batching.planning.arrays import Array, chunks
from espnet_batching.samplers.cap import Cap
from espnet_batching.samplers.conf import CommonConf
from espnet_batching.samplers.pricing import stream_index
from espnet_batching.shapes import ShapeTable

logger = logging.getLogger(__name__)

_KEYS_LOGGED = 1000


def logged_keys(table: ShapeTable, rows: Array) -> str:
    return first_few(table.key_list(rows[:_KEYS_LOGGED]), len(rows), _KEYS_LOGGED)


def select_rows(
    table: ShapeTable,
    lengths: Array,
    conf: CommonConf,
    cap: Cap | None,
    min_size: int,
    mode: str,
) -> Array:
    """The rows to plan, in an order that depends on their keys alone."""
    where = "batch_conf" if mode == "train" else "valid_batch_conf"
    keep = np.ones(len(table), bool)
    for option, outside in (("min_length", np.less), ("max_length", np.greater)):
        for name, limit in getattr(conf, option).items():
            out = outside(
                table.lengths[stream_index(table, name, f"{where}.{option}")], limit
            )
            keep &= ~out
            logger.info(
                f"[{mode}] {option} {limit:,} on {name} leaves out {out.sum():,} of "
                f"{len(table):,} utterances"
            )
    empty = np.flatnonzero(
        keep & ((table.lengths[0] == 0) | (table.row_widths(0) == 0))
    )
    if len(empty):
        raise BatchingError(
            f"{table.index.about(empty[0])} has length 0 in the model's input"
            f" ({len(empty):,} in all). Remove such utterances, or set"
            f" {where}.min_length to {{{table.streams[0]}: 1}}."
        )
    if cap is not None:
        keep[_over_cap(table, lengths, keep, conf, cap, min_size, mode)] = False
    if not keep.any():
        raise BatchingError(
            f"{table.paths[0]}: {where} leaves none of its {len(table):,} utterances"
            f" (min_length {conf.min_length}, max_length {conf.max_length}, oversize"
            f" {conf.oversize!r}). Loosen it."
        )
    order = table.index.order
    return order if keep.all() else order[keep[order]]


def _over_cap(
    table: ShapeTable,
    lengths: Array,
    keep: Array,
    conf: CommonConf,
    cap: Cap,
    min_size: int,
    mode: str,
) -> Array:
    """Apply `oversize` and check `min_batch_size`. Returns the rows to drop."""
    tight = keep.copy()
    for part in chunks(len(table)):
        tight[part] &= cap.cost(lengths[:, part]) * min_size > cap.per_rank
    rows = np.flatnonzero(tight)
    costs = cap.cost(lengths[:, rows])
    over = costs > cap.per_rank

    def costliest(among: Array) -> tuple[str, float]:
        worst = np.flatnonzero(among)[costs[among].argmax()]
        about, cost = table.index.about(rows[worst]), costs[worst]
        return f"{about} costs {math.ceil(cost):,} {cap.unit}", cost

    count = f"{over.sum():,} utterance{' is' if over.sum() == 1 else 's are'}"
    if over.any() and conf.oversize == "error":
        about, cost = costliest(over)
        raise BatchingError(
            f"{about}, over the cap of {cap}. {count} too long. Raise {cap.option} to "
            f"{cap.value_for(cost)}, or set batch_conf.oversize to 'drop' or 'keep'."
        )
    dropped = over & (conf.oversize == "drop")
    if min_size > 1 and not dropped.all():
        about, cost = costliest(~dropped)
        raise BatchingError(
            f"{about}, so a batch of {min_size} is over the cap of {cap}. Lower"
            f" min_batch_size, or raise {cap.option} to"
            f" {cap.value_for(cost * min_size)}."
        )
    if over.any():
        fate = (
            "left out"
            if conf.oversize == "drop"
            else "kept, each in a batch of its own"
        )
        logger.warning(
            f"[{mode}] {count} over the cap of {cap} and {fate}:"
            f" {logged_keys(table, rows[over])}"
        )
    return rows[dropped]
