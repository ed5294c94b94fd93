"""From a user's stream names and cost terms to the planner's arrays."""

from collections.abc import Mapping

import numpy as np

from espnet_batching.errors import BatchingError, did_you_mean
from espnet_batching.planning.arrays import Array
from espnet_batching.planning.cost import Cost
from espnet_batching.samplers.conf import CostConf
from espnet_batching.samplers.stretch import stretched
from espnet_batching.shapes import ShapeTable


def stream_index(table: ShapeTable, name: str, where: str) -> int:
    """The position of the stream that the option `where` names."""
    streams = table.streams
    if streams.count(name) > 1:
        raise BatchingError(
            f"{where} names the stream {name!r}, but several shape files have that"
            f" name: {', '.join(table.paths)}. Rename one."
        )
    if name not in streams:
        raise BatchingError(
            f"{where} needs a stream {name!r}, but the shape files give only "
            f"{', '.join(map(repr, streams))}.{did_you_mean(name, streams)}"
        )
    return streams.index(name)


def price(
    table: ShapeTable,
    conf: CostConf | None = None,
    stretch: Mapping[str, float] | None = None,
) -> tuple[Array, Cost]:
    """The lengths to plan for, and their cost; by default in the bins of `numel`.

    Where a stream's width differs between categories, one more row of lengths holds
    length times width. A batch has one category, so its longest is priced rightly.
    """
    conf = conf or CostConf()
    lengths = table.lengths
    for name, factor in (stretch or {}).items():
        lengths = lengths.astype(np.int64)
        stream = stream_index(table, name, "stretch")
        lengths[stream] = stretched(lengths[stream], factor)

    def by_position(term: str) -> dict[int, float]:
        weights = getattr(conf, term).items()
        return {
            stream_index(table, name, f"batch_conf.cost.{term}"): w
            for name, w in weights
        }

    given, squares = by_position("linear"), by_position("quadratic")
    streams = range(len(lengths))
    linear = [given.get(i, float(table.widths[i, 0])) for i in streams]
    for i in streams:
        if i not in given and np.ptp(table.widths[i]):
            lengths = np.vstack([lengths, lengths[i] * table.row_widths(i)])
            linear[i] = 0.0
            linear.append(1.0)
    product = []
    for names, weight in conf.product.items():
        i, j = (
            stream_index(table, n.strip(), "batch_conf.cost.product")
            for n in names.split("*")
        )
        product.append((i, j, weight))
    quadratic = tuple(squares.get(i, 0.0) for i in streams) if squares else ()
    cost = Cost(tuple(linear), quadratic, tuple(product), conf.per_item)
    if given and not cost.streams() and not cost.per_item:
        raise BatchingError(
            f"batch_conf.cost.linear is {conf.linear}, so a batch costs nothing. Give "
            "some term a weight above 0."
        )
    return lengths, cost


def length_only(table: ShapeTable, stream: int) -> Cost:
    """A cost that is one stream's length."""
    return Cost(tuple(float(i == stream) for i in range(len(table.streams))))
