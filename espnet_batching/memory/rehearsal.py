"""Runs trial steps of a model, and tells the peak of each."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import torch

from espnet_batching.errors import BatchingError
from espnet_batching.memory.contents import bytes_on, drop_graphs
from espnet_batching.memory.meter import PeakMeter, device_of
from espnet_batching.memory.snapshot import preserved, seed_all
from espnet_batching.ranks import Ranks

Loss = Callable[[Any], torch.Tensor | Iterable[torch.Tensor]]


def loss_of(model: torch.nn.Module, batch: Any) -> torch.Tensor:
    """Call a model as most trainers do, and pick the loss from what it returns."""
    if isinstance(batch, Mapping):
        output = model(**batch)
    else:
        output = model(*batch) if isinstance(batch, tuple | list) else model(batch)
    if isinstance(output, Mapping):
        return output["loss"]
    return output[0] if isinstance(output, tuple | list) else output


@dataclass
class Rehearsal:
    """A model with what its trainer keeps beside it. Peaks are the highest of all
    ranks, and infinite where the device ran out of memory."""

    model: torch.nn.Module
    loss: Loss
    optimizers: Sequence[torch.optim.Optimizer] = ()
    accumulate: bool = False  # Gradients outlive a step.
    reserved: int = 0  # Bytes that training holds and a rehearsal does not.
    ranks: Ranks = field(default_factory=Ranks)

    def __post_init__(self) -> None:
        if any(map(torch.nn.parameter.is_lazy, self.model.parameters())):
            raise BatchingError(
                "The model has lazy parameters, which calibration would have to "
                "initialise. Run one batch through it first."
            )
        self.device = device_of(self.model)
        self._trained = [p for p in self.model.parameters() if p.requires_grad]
        self.gradients = sum(p.nbytes for p in self._trained if p.device == self.device)
        self.parts: dict[str, int] = {}
        self.resident = 0.0  # All that stays between steps, gradients apart.
        self._update = 0  # What an update needs beyond that, gradients included.
        self._in_model = 0  # The model's part of `resident`.
        self._losses = 1

    @contextmanager
    def untraced(self) -> Iterator[None]:
        """The context for all trial steps: after it, none has happened."""
        with preserved(self.device, self.model, self.optimizers), torch.enable_grad():
            seed_all(self.device, 0)
            self.model.zero_grad()
            yield
        if self.device.type == "cuda":
            torch.cuda.empty_cache()
            torch.cuda.reset_peak_memory_stats(self.device)

    def warm_up(self, batch: Any) -> float:
        """One step with an update, which creates the optimisers' state."""
        weights = bytes_on(self.device, self.model)
        self.model.train()
        if math.isinf(self._peak(batch, lambda: self._passes(batch), keep=True)):
            return math.inf
        peak = self._peak(None, self._idle_update)
        with PeakMeter(self.device, self.model, self.optimizers) as idle:
            pass
        self.resident = self.ranks.highest(idle.peak + self.reserved)
        self._in_model = bytes_on(self.device, self.model)
        if math.isfinite(peak):
            self._update = int(peak - self.resident)
        state = bytes_on(self.device, [o.state for o in self.optimizers])
        self.parts = {
            "weights": weights,
            "gradients": self.gradients,
            "optimiser state": state,
            "DDP buckets": self.reserved,
        }
        return peak

    def passes(self, batch: Any) -> float:
        """Forward and backward with all gradients in place from the start.

        Their arrival would otherwise set the peak of every small batch, and hide
        how the activations grow.
        """
        return self._measure(batch, train=True, gradients=True)

    def step(self, batch: Any) -> float:
        """Forward and backward as the trainer runs them."""
        peak = self._measure(batch, train=True, gradients=self.accumulate)
        if self._losses > 1:
            # One loss's update may come while the graph of the next is alive.
            return peak + max(self._update - self.gradients, 0)
        return peak

    def update(self, batch: Any) -> float:
        """The peak of the update that follows the last step.

        The trainer still holds the batch, and the model its attention weights.
        """
        kept = max(bytes_on(self.device, self.model) - self._in_model, 0)
        held = self.ranks.highest(bytes_on(self.device, batch) + kept)
        return self.resident + self._update + held

    def evaluate(self, batch: Any) -> float:
        with torch.no_grad():
            return self._measure(batch, train=False, gradients=self.accumulate)

    def _measure(self, batch: Any, train: bool, gradients: bool) -> float:
        def work() -> None:
            if gradients:
                self._zero_gradients()
            self._passes(batch)

        self.model.train(train)
        return self._peak(batch, work)

    def _peak(self, batch: Any, work: Callable[[], None], keep: bool = False) -> float:
        fits = True
        with PeakMeter(self.device, self.model, self.optimizers, batch) as meter:
            try:
                work()
            except torch.OutOfMemoryError:
                fits = False
            if not keep:
                self.model.zero_grad()
        if not fits:
            drop_graphs(self.model)
            if self.device.type == "cuda":
                torch.cuda.empty_cache()
        return self.ranks.highest(meter.peak + self.reserved if fits else math.inf)

    def _passes(self, batch: Any) -> None:
        losses = self.loss(batch)
        for count, loss in enumerate(
            [losses] if torch.is_tensor(losses) else losses, 1
        ):
            self._losses = max(self._losses, count)
            if torch.is_grad_enabled() and loss.requires_grad:
                loss.sum().backward()

    def _zero_gradients(self) -> None:
        """Also for layers that this batch skipped: another batch may not."""
        for parameter in self._trained:
            if parameter.grad is None:
                parameter.grad = torch.zeros_like(parameter)
            else:
                parameter.grad.zero_()

    def _idle_update(self) -> None:
        # Real gradients, unclipped and unscaled, could throw the weights to NaN.
        self._zero_gradients()
        for optimizer in self.optimizers:
            optimizer.step()
