"""The probes taken so far, and what they say of batches that have not been tried."""

import logging
import math
from dataclasses import dataclass, field

import numpy as np

from espnet_batching.errors import BatchingError
from espnet_batching.memory.corpus import Corpus
from espnet_batching.memory.fit import Fit, Probe, fit_probes
from espnet_batching.memory.rehearsal import Rehearsal
from espnet_batching.memory.sizes import format_memory
from espnet_batching.planning.cost import Ints

logger = logging.getLogger(__name__)

# Probes differ with the limit, so the fit of a second try can be a little higher.
_ADVICE_SLACK = 1.03


@dataclass
class Trials:
    rehearsal: Rehearsal
    limit: int
    margin: float  # The share of the limit that no plan counts on.
    probes: list[Probe] = field(default_factory=list)

    @property
    def target(self) -> float:
        """The highest peak that a plan may aim at."""
        return self.limit * (1 - self.margin)

    @property
    def passing(self) -> float:
        """The highest peak that verifies a plan. A fit is never exact."""
        return self.limit * (1 - self.margin * 2 / 3)

    def take(self, corpus: Corpus, rows: Ints, whole_step: bool = True) -> Probe:
        measure = self.rehearsal.step if whole_step else self.rehearsal.passes
        batch = corpus.make_batch(rows)
        peak, update = measure(batch), self.rehearsal.update(batch)
        # The update's peak hardly depends on the batch, so it would mislead the fit.
        if whole_step and update > self.passing:
            peak = max(peak, update)
        longest, category = corpus.longest(rows), corpus.category(rows)
        self.probes.append(Probe(len(rows), longest, peak, whole_step, category))
        logger.debug(
            "%s: %.1f%% of the limit", self.probes[-1], 100 * peak / self.limit
        )
        return self.probes[-1]

    def fit(self) -> Fit:
        return fit_probes(self.probes, self.rehearsal.resident, self.limit)

    def proven(self, size: int, lengths: Ints, category: int) -> np.ndarray:
        """For each column of `lengths`, whether a batch no smaller has passed."""
        proven = np.zeros(lengths.shape[1], bool)
        for probe in self.probes:
            comparable = probe.whole_step and probe.category == category
            if comparable and probe.peak <= self.passing and probe.size >= size:
                proven |= (probe.lengths >= lengths.T).all(axis=1)
        return proven

    def too_small(self, what: str, peak: float, other_ways: str) -> BatchingError:
        """The error for a limit under `peak`, with a limit that would do."""
        limit = f"max_memory is {format_memory(self.limit)}"
        if math.isinf(peak):
            return BatchingError(
                f"{limit}, but the device ran out of memory on {what}. Free the "
                f"device, or {other_ways}."
            )
        enough = math.ceil(peak * _ADVICE_SLACK / (1 - self.margin))
        return BatchingError(
            f"{limit}, but {what} needs {format_memory(peak)} ({peak:,.0f} bytes), "
            f"and {self.margin:.0%} is kept as a margin. Raise max_memory to "
            f"{enough} ({format_memory(enough)}), or {other_ways}."
        )
