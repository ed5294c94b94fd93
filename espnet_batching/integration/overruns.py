"""Reports utterances that reach the model longer than the plan allowed for."""

import logging
from collections.abc import Iterator, Mapping
from typing import Any, cast

import numpy as np
from torch.utils.data import DataLoader

from espnet_batching.samplers.batches import Batches
from espnet_batching.samplers.planned import PlannedSampler

logger = logging.getLogger(__name__)

MOST_NAMED = 20


class OverrunWatch:
    """Compares each batch with its plan.

    It works in the trainer's process, so no DataLoader worker needs the table.
    """

    def __init__(self, sampler: PlannedSampler) -> None:
        self._sampler = sampler
        self._named: set[int] = set()

    def over(self, loader: DataLoader) -> DataLoader:
        return _WatchedLoader(loader, self)

    def passing(self, planned: Batches, loaded: Iterator[Any]) -> Iterator[Any]:
        """Yield the loaded batches, which are the planned ones in the same order."""
        unnamed = 0
        for step, batch in enumerate(loaded):
            for row, lengths in self._overruns(planned.rows(step), batch).items():
                if row in self._named:
                    continue
                if len(self._named) < MOST_NAMED:
                    self._name(row, *lengths)
                else:
                    unnamed += 1
            yield batch
        if unnamed:
            logger.error(f"{unnamed:,} more utterances were longer than planned.")

    def _overruns(
        self, rows: np.ndarray, batch: Any
    ) -> dict[int, tuple[str, int, int]]:
        """For each row that is too long: the stream, its length and the plan's."""
        # An ESPnet3 experiment may collate into a form of its own.
        match batch:
            case [list() | tuple() as keys, Mapping() as tensors]:
                pass
            case _:
                return {}
        # Collate may have sorted the batch anew.
        row_of = dict(zip(self._sampler.table.key_list(rows), rows, strict=True))
        rows = np.array([row_of.get(key, -1) for key in keys])
        overruns = {}
        for stream, name in enumerate(self._sampler.table.streams):
            lengths = tensors.get(f"{name}_lengths")
            if lengths is None or lengths.shape != rows.shape:
                continue
            found, allowed = np.asarray(lengths), self._sampler.lengths[stream][rows]
            for i in np.flatnonzero((found > allowed) & (rows >= 0)):
                overruns[int(rows[i])] = name, found[i], allowed[i]
        return overruns

    def _name(self, row: int, stream: str, found: int, allowed: int) -> None:
        self._named.add(row)
        table = self._sampler.table
        # ESPnet hides warnings on every rank but the first.
        logger.error(
            f"{table.where(row)}: utterance {table.key_list([row])[0]!r} is longer "
            f"than planned: {stream} has length {found:,}, not {allowed:,}, so its "
            "batch may be over the cap. Collect the statistics again."
        )


class _WatchedLoader(DataLoader):
    """The loader that ESPnet built, still a DataLoader for whoever inspects it."""

    def __init__(self, loader: DataLoader, watch: OverrunWatch) -> None:
        vars(self).update(vars(loader))
        self._watch = watch

    def __iter__(self) -> Any:
        return self._watch.passing(
            cast(Batches, self.batch_sampler), super().__iter__()
        )
