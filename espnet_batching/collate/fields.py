"""`Tuple` and `Dict`: one collate function for each field of a sample."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from operator import itemgetter
from typing import Any

from espnet_batching.collate.pad import Pad, Stack, as_batch
from espnet_batching.errors import BatchingError

Collate = Callable[[list[Any]], Any]


class Dict:
    """Collate samples that are mappings, each named field with its function.

    The result is a flat tuple in the order of `fns`. Other fields are left out.

    >>> collate = Dict({"ids": Pad(), "label": Stack()})
    >>> ids, labels = collate([{"ids": [5, 6], "label": 1}, {"ids": [7], "label": 0}])
    >>> ids.tolist(), labels.tolist()
    ([[5, 6], [7, 0]], [1, 0])
    """

    def __init__(self, fns: Mapping[Any, Collate]) -> None:
        if not isinstance(fns, Mapping) or not fns:
            raise BatchingError(f"Give a function for each field, not {fns!r}.")
        for field, fn in fns.items():
            if fn is Pad or fn is Stack:
                raise BatchingError(
                    f"Field {field!r} has a class. Write {fn.__name__}() in its place."
                )
            if not callable(fn):
                raise BatchingError(f"Field {field!r} needs a function, not {fn!r}.")
        self.fns = dict(fns)

    def __call__(self, data: Iterable[Any]) -> tuple[Any, ...]:
        samples = as_batch(data)
        results: list[Any] = []
        for field, fn in self.fns.items():
            values = column(samples, field)
            try:
                result = fn(values)
            except BatchingError as error:
                raise BatchingError(f"Field {field!r}: {error}") from None
            results += result if isinstance(result, tuple) else [result]
        return tuple(results)


class Tuple:
    """Collate samples that are sequences, the i-th field with the i-th function.

    The result is a flat tuple, in which a (padded, lengths) pair takes two places.

    >>> collate = Tuple(Pad(ret_length=True), Stack())
    >>> [array.tolist() for array in collate([([5, 6], 1), ([7], 0)])]
    [[[5, 6], [7, 0]], [2, 1], [1, 0]]
    """

    def __init__(self, fn: Collate | Sequence[Collate], *fns: Collate) -> None:
        if isinstance(fn, Sequence) and fns:
            raise BatchingError(
                "Write Tuple(f, g) or Tuple([f, g]), not a mix of both."
            )
        functions = fn if isinstance(fn, Sequence) else (fn, *fns)
        self._by_position = Dict(dict(enumerate(functions)))

    def __call__(self, data: Iterable[Any]) -> tuple[Any, ...]:
        samples = as_batch(data)
        wanted = len(self._by_position.fns)
        for i, sample in enumerate(samples):
            found = len(sample) if hasattr(sample, "__len__") else 0
            if found != wanted:
                raise BatchingError(
                    f"Item {i} has {found} fields, but Tuple has {wanted} functions. "
                    "Give one function for each field."
                )
        return self._by_position(samples)


def column(samples: Sequence[Any], field: Any, noun: str = "Item") -> list[Any]:
    """One field of every sample."""
    values: list[Any] = []
    try:
        # `extend` keeps what it got before a failure, which locates the culprit.
        values.extend(map(itemgetter(field), samples))
    except (LookupError, TypeError):
        culprit = samples[len(values)]
        raise BatchingError(
            f"{noun} {len(values)} has no field {field!r}: {culprit!r:.200}"
        ) from None
    return values
