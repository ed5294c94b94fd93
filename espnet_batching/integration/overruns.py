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
        late = 0
        for step, batch in enumerate(loaded):
            late += self._compare(planned.rows(step), batch)
            yield batch
        if late > MOST_NAMED:
            logger.error("%d utterances of this epoch were longer than planned.", late)

    def _compare(self, rows: np.ndarray, batch: Any) -> int:
        """How many utterances of the batch are too long."""
        # An ESPnet3 experiment may collate into a form of its own.
        if not (isinstance(batch, tuple | list) and isinstance(batch[-1], Mapping)):
            return 0
        # A crop sorts the batch anew.
        row_of = dict(zip(self._sampler.table.key_list(rows), rows, strict=True))
        rows = np.array([row_of.get(key, -1) for key in batch[0]])
        late = set()
        for stream, name in enumerate(self._sampler.table.streams):
            lengths = batch[-1].get(f"{name}_lengths")
            if lengths is None or lengths.shape != rows.shape:
                continue
            found, allowed = np.asarray(lengths), self._sampler.lengths[stream][rows]
            for index in np.flatnonzero((found > allowed) & (rows >= 0)):
                late.add(index)
                self._name(int(rows[index]), name, found[index], allowed[index])
        return len(late)

    def _name(self, row: int, stream: str, found: int, allowed: int) -> None:
        if row in self._named or len(self._named) >= MOST_NAMED:
            return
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
