"""Logs the peak that the first epoch reached, beside the predicted one."""

import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import Any

from espnet_batching.memory import Calibration, PeakMeter
from espnet_batching.memory.meter import can_measure
from espnet_batching.memory.rehearsal import Rehearsal
from espnet_batching.memory.sizes import format_memory

logger = logging.getLogger(__name__)


class FirstEpoch:
    """Measures each step from the model's call until the next batch is asked for."""

    def __init__(self, rehearsal: Rehearsal, calibration: Calibration) -> None:
        self._rehearsal, self._calibration = rehearsal, calibration
        self._meter: PeakMeter | None = None
        self._step = ExitStack()
        self._peaks: list[int] = []
        self._over = False

    def watch(self, original: Callable[..., Any], trainer: Any, **kwargs: Any) -> Any:
        """Stands in for `train_one_epoch`, which ESPnet calls with keywords."""
        if self._over:
            return original(trainer, **kwargs)
        self._over = True
        steps = _Steps(kwargs.pop("iterator"), self._end_step)
        with self._rehearsal.model.register_forward_pre_hook(
            self._begin_step, with_kwargs=True
        ):
            try:
                result = original(trainer, iterator=steps, **kwargs)
            finally:
                self._end_step()
        self._report()
        return result

    def _begin_step(self, model: Any, args: Any, batch: Any) -> None:
        device = self._rehearsal.device
        if self._meter is None and can_measure(device):
            meter = PeakMeter(device, model, self._rehearsal.optimizers, batch)
            self._meter = self._step.enter_context(meter)

    def _end_step(self) -> None:
        self._step.close()
        if self._meter is not None:
            self._peaks.append(self._meter.peak)
        self._meter = None

    def _report(self) -> None:
        rehearsal, limit = self._rehearsal, self._calibration.limit
        # On the CPU, no holder leads to DDP's buckets.
        unseen = rehearsal.reserved if rehearsal.device.type == "cpu" else 0
        peaks = sorted(sum(rehearsal.ranks.gather(self._peaks), []))
        if not peaks:
            logger.info("max_memory: no step of the first epoch could be measured")
            return
        peak, median = peaks[-1] + unseen, peaks[len(peaks) // 2] + unseen
        logger.log(
            logging.WARNING if peak > limit else logging.INFO,
            "max_memory %s: the first epoch peaked at %s (%.1f%%; predicted %s), and "
            "its median step at %.1f%%%s",
            format_memory(limit),
            format_memory(peak),
            100 * peak / limit,
            format_memory(self._calibration.predicted),
            100 * median / limit,
            ". That is over the limit: lower max_memory." if peak > limit else "",
        )


class _Steps:
    """A loader that tells when the trainer is done with a batch."""

    def __init__(self, loader: Any, done: Callable[[], None]) -> None:
        self._loader, self._done = loader, done

    def __len__(self) -> int:
        return len(self._loader)

    def __iter__(self) -> Iterator[Any]:
        for batch in self._loader:
            yield batch
            self._done()
