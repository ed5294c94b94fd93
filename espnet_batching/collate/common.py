"""A faster equal of ESPnet's `CommonCollateFn`."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from operator import itemgetter

import numpy as np
import torch

from espnet_batching.collate.pad import as_batch
from espnet_batching.collate.padding import (
    as_filler,
    check_shapes,
    lengths_of,
    longest_of,
    pad_arrays,
)
from espnet_batching.errors import BatchingError

Utterance = tuple[str, dict[str, np.ndarray]]
Batch = tuple[list[str], dict[str, torch.Tensor]]


@dataclass
class CommonCollate:
    """Turn `(key, {name: array})` pairs into keys, padded tensors and their lengths.

    It takes the arguments of ESPnet's `CommonCollateFn` and gives the same result.

    >>> data = [("a", {"text": np.array([7, 8])}), ("b", {"text": np.array([9])})]
    >>> keys, batch = CommonCollate(int_pad_value=-1)(data)
    >>> keys, batch["text"].tolist(), batch["text_lengths"].tolist()
    (['a', 'b'], [[7, 8], [9, -1]], [2, 1])
    """

    float_pad_value: float = 0.0
    int_pad_value: int = -32768
    not_sequence: Collection[str] = ()

    def __call__(self, data: Iterable[Utterance]) -> Batch:
        utterances = as_batch(data)
        keys = list(map(itemgetter(0), utterances))
        samples = list(map(itemgetter(1), utterances))
        if len(set(map(len, samples))) > 1:
            _check_names(utterances)
        batch = {}
        for name in samples[0]:
            if name.endswith("_lengths"):
                raise BatchingError(
                    f"The data name {name!r} ends in '_lengths', which is reserved "
                    "for the lengths that collation adds. Rename it."
                )
            try:
                arrays = list(map(itemgetter(name), samples))
            except KeyError:
                _check_names(utterances)
                raise
            padded, lengths = self._pad(name, arrays, keys)
            batch[name] = torch.from_numpy(padded)
            if name not in self.not_sequence:
                batch[f"{name}_lengths"] = torch.from_numpy(lengths)
        return keys, batch

    def _pad(
        self, name: str, arrays: list[np.ndarray], keys: list[str]
    ) -> tuple[np.ndarray, np.ndarray]:
        # As in ESPnet, the first utterance decides the type, unlike in `Pad`.
        dtype = arrays[0].dtype
        option = "int_pad_value" if dtype.kind == "i" else "float_pad_value"
        filler = as_filler(getattr(self, option), dtype, f"{option} for {name!r}")
        try:
            lengths = lengths_of(arrays)
            return pad_arrays(arrays, lengths, longest_of(lengths), filler), lengths
        except (TypeError, ValueError):
            check_shapes(arrays, lambda i: f"{name!r} of utterance {keys[i]!r}")
            raise


def _check_names(utterances: Sequence[Utterance]) -> None:
    first_key, first = utterances[0]
    for key, sample in utterances:
        if sample.keys() != first.keys():
            raise BatchingError(
                f"Utterance {key!r} has the data {sorted(sample)}, but {first_key!r} "
                f"has {sorted(first)}. A batch needs the same names throughout."
            )
