"""Files that give each utterance a name: `utt2category` and `utt2group`."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from espnet_batching.shapes.arrow import Array, numbers
from espnet_batching.shapes.keys import KeyCollector, Keys
from espnet_batching.shapes.lines import read_blocks

_EXAMPLE = "utt1 name"


@dataclass(frozen=True)
class Labels:
    """The file's names, sorted, and for each utterance the index of its name."""

    names: list[str]
    codes: Array


def read_labels(path: str, keys: Keys) -> Labels:
    """The labels of `keys`. The file may also list other utterances."""
    collector = KeyCollector(path, keys)
    blocks = []
    for block, labels in read_blocks(
        path, _EXAMPLE, lambda b: b.values.dictionary_encode()
    ):
        collector.add(block)
        blocks.append(labels)
    rows = keys.rows_in(collector.finish(_EXAMPLE), allow_more=True)
    encoded = pa.chunked_array(blocks).unify_dictionaries().combine_chunks()
    by_name = numbers(pc.sort_indices(encoded.dictionary))
    code = np.argsort(by_name).astype(np.int32)
    names = encoded.dictionary.to_pylist()
    return Labels([names[i] for i in by_name], code[numbers(encoded.indices)[rows]])
