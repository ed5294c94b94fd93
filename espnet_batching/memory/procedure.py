"""A whole calibration: reuse the stored one, or survey, verify and store."""

import json
import logging
import re
import socket
import time
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch

from espnet_batching.errors import BatchingError
from espnet_batching.memory import store
from espnet_batching.memory.calibration import Calibration
from espnet_batching.memory.corpus import Corpus
from espnet_batching.memory.meter import can_measure
from espnet_batching.memory.rehearsal import Rehearsal
from espnet_batching.memory.sizes import capacity_of, parse_memory
from espnet_batching.memory.survey import survey
from espnet_batching.memory.trials import Trials
from espnet_batching.memory.verify import check_lengths, verify, verify_validation

logger = logging.getLogger(__name__)

# For random layers and the fit's own error; on CUDA for fragmentation as well.
MARGINS = {"cpu": 0.03, "cuda": 0.05}
_REACH = 1.2  # How far beyond the probed lengths a fit is trusted.


@dataclass
class Procedure:
    rehearsal: Rehearsal
    streams: tuple[str, ...]
    max_memory: object
    # Functions, so that a stored result spares their loading. The training corpus
    # may come in parts, of which one is held at a time.
    training: Callable[[], Iterable[Corpus]]
    validation: Callable[[], Corpus] | None = None
    path: Path | None = None
    depends_on: Mapping[str, Any] = field(default_factory=dict)

    def run(self) -> Calibration:
        limit = self._limit()
        depends_on = json.loads(json.dumps(self._dependencies(limit), default=str))
        calibration = self._stored(depends_on)
        if calibration is None:
            calibration = self._in_a_free_thread(lambda: self._measure(limit))
            if self.path is not None and self.rehearsal.ranks.first:
                store.write(self.path, calibration, depends_on)
        logger.info(calibration.summary())
        if not calibration.described:
            logger.warning(
                "The cost terms cannot describe this model's memory. The plan is safe "
                "but not full: it has a lower cap, and a measured batch as wide and "
                "as long as each of its batches has stayed under max_memory."
            )
        return calibration

    def _limit(self) -> int:
        """The lowest limit of all ranks. CPU ranks share their machine's memory."""
        device, ranks = self.rehearsal.device, self.rehearsal.ranks
        host = socket.gethostname()
        sharing = ranks.gather(host).count(host) if device.type == "cpu" else 1
        capacity = min(ranks.gather(capacity_of(device) // sharing))
        return min(ranks.gather(parse_memory(self.max_memory, capacity)))

    def _dependencies(self, limit: int) -> dict[str, Any]:
        rehearsal = self.rehearsal
        model, device = rehearsal.model, rehearsal.device
        weights = [(n, p.shape, p.requires_grad) for n, p in model.named_parameters()]
        layers = re.sub(r"0x[0-9a-f]+", "", repr(model))
        kind = torch.cuda.get_device_name(device) if device.type == "cuda" else "cpu"
        return {
            "max_memory": limit,
            "model": f"{type(model).__name__} ({store.checksum([layers, weights])})",
            "weight types": sorted({str(p.dtype) for p in model.parameters()}),
            "optimisers": [type(o).__name__ for o in rehearsal.optimizers],
            "gradients accumulate": rehearsal.accumulate,
            "reserved bytes": rehearsal.reserved,
            "device": sorted(set(rehearsal.ranks.gather(kind))),
            "torch": torch.__version__,
            "streams": self.streams,
            **self.depends_on,
        }

    def _stored(self, depends_on: dict[str, Any]) -> Calibration | None:
        """Rank 0's file counts for all: the others may not see its folder."""
        path, ranks = self.path, self.rehearsal.ranks
        exists = path is not None and ranks.first and path.exists()
        content = path.read_bytes() if path and exists else None
        content, depends_on = ranks.gather((content, depends_on))[0]
        if path is None or content is None:
            return None
        calibration, before = store.parse(content, path)
        changes = [
            f"{name} ({before.get(name)} -> {depends_on.get(name)})"
            for name in {**before, **depends_on}
            if before.get(name) != depends_on.get(name)
        ]
        if changes:
            logger.warning(
                "Measuring memory again, and the batches may change. Since %s was "
                "written, this has changed: %s",
                path,
                "; ".join(changes),
            )
            return None
        logger.info("Reusing the memory calibration in %s", path)
        return calibration

    def _in_a_free_thread(self, work: Callable[[], Calibration]) -> Calibration:
        """A thread can have only one profiler, and the caller's may be on."""
        if can_measure(self.rehearsal.device):
            return work()
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(work).result()

    def _measure(self, limit: int) -> Calibration:
        started, rehearsal = time.perf_counter(), self.rehearsal
        trials = Trials(rehearsal, limit, MARGINS[rehearsal.device.type])
        verified = None
        with rehearsal.untraced():
            for corpus in self.training():
                if verified is None or _out_of_reach(trials, corpus):
                    survey(trials, corpus)
                    verified = verify(trials, corpus)
                else:
                    check_lengths(trials, corpus, verified.fit)
            if verified is None:
                raise BatchingError("There are no utterances to calibrate on.")
            cost, valid_cap = verified.fit.cost, verified.cap
            if self.validation is not None:
                valid_cap = verify_validation(
                    trials, self.validation(), cost, valid_cap
                )
        logger.info(
            "Measured memory on %d batches in %.2f s",
            len(trials.probes),
            time.perf_counter() - started,
        )
        return Calibration(
            self.streams,
            cost,
            fixed=round(verified.fit.fixed),
            cap=int(verified.cap),
            valid_cap=int(valid_cap),
            limit=limit,
            margin=trials.margin,
            predicted=round(verified.predicted),
            described=verified.described,
            parts=rehearsal.parts,
        )


def _out_of_reach(trials: Trials, corpus: Corpus) -> bool:
    """Whether a further part of the corpus is unlike all that has been probed."""
    probed = np.array([probe.lengths for probe in trials.probes])
    lengths = corpus.lengths[:, corpus.rows]
    longer = lengths.max(axis=1) > _REACH * probed.max(axis=0)
    shorter = _REACH * np.quantile(lengths[0], 0.1) < probed[:, 0].min()
    return bool(longer.any() or shorter or corpus.categories is not None)
