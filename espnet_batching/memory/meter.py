"""The most memory that a device held during a piece of work."""

from itertools import accumulate
from typing import Self

import torch

from espnet_batching.errors import BatchingError
from espnet_batching.memory.contents import bytes_on


def device_of(model: torch.nn.Module) -> torch.device:
    """The one device that a model is on, if its memory can be measured."""
    devices = {tensor.device for tensor in (*model.parameters(), *model.buffers())}
    found = (devices - {torch.device("cpu")}) or {torch.device("cpu")}
    device = next(iter(found))
    if len(found) > 1 or device.type not in ("cpu", "cuda"):
        raise BatchingError(
            "max_memory needs a model on the CPU or on one CUDA device, but this one "
            f"is on {', '.join(sorted(map(str, found)))}. Use batch_bins instead."
        )
    return device


def can_measure(device: torch.device) -> bool:
    """False while a profiler has this thread's reports of CPU allocations."""
    return device.type == "cuda" or not torch.autograd._profiler_enabled()


class PeakMeter:
    """A context whose `peak` is the most bytes that tensors took within it.

    CUDA's allocator knows all that it has handed out. The CPU's reports only
    changes, so `holders` names what exists already: models, optimisers, batches.

    >>> weights = torch.zeros(1000)
    >>> with PeakMeter("cpu", weights) as meter:
    ...     _ = weights.clone()
    >>> meter.peak
    8000
    """

    def __init__(self, device: torch.device | str, *holders: object) -> None:
        self.device = torch.device(device)
        self.peak = 0
        self._holders = holders

    def __enter__(self) -> Self:
        if self.device.type == "cuda":
            torch.cuda.reset_peak_memory_stats(self.device)
            self.peak = torch.cuda.memory_allocated(self.device)
        else:
            self.peak = bytes_on(self.device, *self._holders)
            # Only a profiler hears of the buffers within a kernel, a quarter of a
            # convolution's peak. The newer one prints two lines at every start, and
            # with operators recorded either slows a recurrent model fourfold.
            config = torch.autograd.ProfilerConfig(
                torch.autograd.ProfilerState.CPU,
                False,
                True,  # Memory alone: no shapes, stacks, FLOPs or modules.
                False,
                False,
                False,
                torch._C._profiler._ExperimentalConfig(),
            )
            torch.autograd._enable_profiler_legacy(config)
            torch.autograd._enable_record_function(False)
        self._holders = ()
        return self

    def __exit__(self, *_: object) -> None:
        if self.device.type == "cuda":
            self.peak = torch.cuda.max_memory_allocated(self.device)
            return
        torch.autograd._enable_record_function(True)
        # One list for each thread; only one of them lives longer than a kernel.
        self.peak += sum(
            max(accumulate((event.cpu_memory_usage() for event in thread), initial=0))
            for thread in torch.autograd._disable_profiler_legacy()
        )
