"""Load and preprocess utterances in torch's workers, alike for any number of them."""

import pickle
import random
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import torch

from espnet_batching.collate.aligned_crop import CropConf
from espnet_batching.collate.common import Utterance
from espnet_batching.streaming.stages import chunked

# Enough utterances to hide the cost of passing them between processes.
_CHUNK_SIZE = 32


@dataclass
class Reader(torch.utils.data.Dataset):
    """Reads `dataset[key]` for many keys, and crops the results if asked to."""

    dataset: Any
    num_workers: int = 0
    crop: CropConf | None = None

    @contextmanager
    def read(
        self, keys: Iterable[str], rng: np.random.Generator
    ) -> Iterator[Iterator[Utterance]]:
        """The workers live as long as the context."""
        chunks = list(chunked(keys, _CHUNK_SIZE))
        seeds = rng.integers(2**32, size=len(chunks)).tolist()
        tasks = list(zip(chunks, seeds, strict=True))
        if not self.num_workers:
            yield chain.from_iterable(map(self.__getitem__, tasks))
            return
        loader = torch.utils.data.DataLoader(
            self,
            batch_size=None,
            sampler=tasks,
            num_workers=self.num_workers,
            collate_fn=_pack,
            # With a generator of its own, the loader draws nothing from the model's.
            generator=torch.Generator(),
        )
        packed: Any = iter(loader)
        try:
            yield chain.from_iterable(map(_unpack, packed))
        finally:
            # torch leaves this to `__del__`, which an error's traceback holds off.
            packed._shutdown_workers()

    def __getitem__(self, task: tuple[list[str], int]) -> list[Utterance]:
        keys, seed = task
        with _global_seed(seed):
            utterances = [self.dataset[key] for key in keys]
        if self.crop is None:
            return utterances
        return self.crop.crop(utterances, np.random.default_rng(seed))


@contextmanager
def _global_seed(seed: int) -> Iterator[None]:
    """ESPnet's augmentations draw from the global generators, as the model does."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    with torch.random.fork_rng(devices=[]):
        random.seed(seed)
        np.random.seed(seed)
        torch.default_generator.manual_seed(seed)
        try:
            yield
        finally:
            random.setstate(python_state)
            np.random.set_state(numpy_state)


def _pack(utterances: list[Utterance]) -> torch.Tensor:
    # A tensor travels through shared memory, where arrays would squeeze through a
    # pipe. One for each array would run out of file descriptors.
    return torch.frombuffer(bytearray(pickle.dumps(utterances, 5)), dtype=torch.uint8)


def _unpack(packed: Any) -> list[Utterance]:
    return pickle.loads(packed.numpy().data)
