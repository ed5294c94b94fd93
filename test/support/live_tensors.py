"""A count of the bytes in live tensors that shares no code with the calibration.

The calibration listens to the allocator. This follows each operator's results, so it
misses the buffers that a kernel frees before it returns.
"""

import gc
import weakref

import torch
from torch.utils._python_dispatch import TorchDispatchMode


class LiveTensors(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.now = self.peak = 0
        self._known = {}

    def count_existing(self):
        """Also count the tensors that the process holds by now."""
        gc.collect()
        self.count(*(o for o in gc.get_objects() if issubclass(type(o), torch.Tensor)))
        return self

    def count(self, *items):
        for item in items:
            if isinstance(item, torch.Tensor) and item.layout == torch.strided:
                self._follow(item.untyped_storage())
        self.peak = max(self.peak, self.now)
        return self

    def restart(self):
        """The peak so far; the next one starts from what is alive now."""
        peak, self.peak = self.peak, self.now
        return peak

    def _follow(self, storage):
        key, size = id(storage), storage.nbytes()
        if key not in self._known:
            self.now += size
            self._known[key] = weakref.ref(storage, lambda _: self._drop(key, size))

    def _drop(self, key, size):
        self.now -= size
        del self._known[key]

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        result = operator(*args, **(kwargs or {}))
        self.count(*(result if isinstance(result, tuple | list) else [result]))
        return result
