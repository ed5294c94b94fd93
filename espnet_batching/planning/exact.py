"""Where ESPnet's `numel` and `length` end their batches, computed on arrays."""

from bisect import bisect_left

import numpy as np

from espnet_batching.planning.arrays import Array


def stock_sizes(
    costs: Array, bins: int, *, padding: bool, min_size: int, drop_last: bool
) -> Array:
    """The batch sizes for whole-number `costs`, which are in ESPnet's sorted order.

    A batch ends on the first utterance that takes it *over* `bins`, and with padding
    it is priced by that utterance alone.

    >>> costs = np.array([3, 3, 3, 4, 4])
    >>> stock_sizes(costs, 6, padding=True, min_size=1, drop_last=False)
    array([3, 2])
    """
    count = len(costs)
    rows = np.arange(count, dtype=np.int32)
    # latest[j] is the latest start of a batch that row j would end.
    if padding:
        latest = np.maximum(costs, 1)
        np.floor_divide(bins, latest, out=latest)
        latest[costs == 0] = count
        np.subtract(rows, latest, out=latest)
    else:
        total = np.cumsum(costs)
        latest = np.searchsorted(total - costs, total - bins) - 1
    np.minimum(latest, rows - (min(max(min_size, 1), count + 1) - 1), out=latest)
    reach = np.maximum.accumulate(latest, out=latest).data
    ends = [0]
    while (last := bisect_left(reach, ends[-1], ends[-1])) < count:
        ends.append(last + 1)
    if ends[-1] < count and (not drop_last or len(ends) == 1):
        ends.append(count)
    sizes = np.diff(ends)
    if len(sizes) > 1 and sizes[-1] < min_size:
        each, rest = divmod(int(sizes[-1]), len(sizes) - 1)
        sizes = sizes[:-1] + each
        sizes[len(sizes) - rest :] += 1
    return sizes
