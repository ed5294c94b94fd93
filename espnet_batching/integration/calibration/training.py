"""One run of a trainer with `max_memory`: its model, and the calibration of it."""

from argparse import Namespace
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from espnet2.tasks.abs_task import AbsTask

from espnet_batching.integration.calibration.data import parts
from espnet_batching.integration.calibration.first_epoch import FirstEpoch
from espnet_batching.integration.calibration.steps import rehearsal_of
from espnet_batching.memory import Calibration
from espnet_batching.memory.procedure import Procedure
from espnet_batching.memory.rehearsal import Rehearsal
from espnet_batching.memory.store import checksum
from espnet_batching.shapes import stream_name

_PRECISION = ("train_dtype", "use_amp", "use_tf32")
_KERNELS = ("cudnn_enabled", "cudnn_benchmark", "cudnn_deterministic")
_BATCHES = ("min_batch_size", "max_batch_size", "batch_conf", "valid_batch_conf")
# What ESPnet adds to the arguments after parsing them.
_BOOKKEEPING = ("distributed", "version")


class Training:
    def __init__(self, task: Any, args: Namespace, file_name: str) -> None:
        self._task, self._args = task, args
        self._path = Path(args.output_dir, file_name)
        self.model: torch.nn.Module | None = None
        self.optimizers: Sequence[torch.optim.Optimizer] = ()

    @cached_property
    def calibration(self) -> Calibration:
        """One result for training, validation and all splits, taken before DDP wraps
        the model and before a checkpoint is loaded."""
        task, args = self._task, self._args
        return Procedure(
            self._rehearsal,
            tuple(map(stream_name, args.train_shape_file)),
            args.batch_conf["max_memory"],
            lambda: (part.corpus() for part in parts(task, args, "train")),
            lambda: next(parts(task, args, "valid")).corpus(),
            self._path,
            self._depends_on(),
        ).run()

    @cached_property
    def first_epoch(self) -> FirstEpoch:
        return FirstEpoch(self._rehearsal, self.calibration)

    @cached_property
    def _rehearsal(self) -> Rehearsal:
        assert self.model is not None
        return rehearsal_of(self._task, self._args, self.model, self.optimizers)

    def _depends_on(self) -> dict[str, Any]:
        task, args = self._task, self._args
        options = vars(args)
        # A task's own options describe its model and its preprocessing.
        common = {action.dest for action in AbsTask.get_parser()._actions}
        own = options.keys() - common - set(_BOOKKEEPING)
        optimising = {name for name in options if name.startswith("optim")}
        return {
            "precision": {name: options[name] for name in _PRECISION},
            "kernels": {name: options[name] for name in _KERNELS},
            "model and preprocessing options": checksum({n: options[n] for n in own}),
            "optimiser options": checksum({n: options[n] for n in optimising}),
            "batch options": {
                name: _without_limit(options.get(name)) for name in _BATCHES
            },
            "shapes": [part.describe() for part in parts(task, args, "train")],
            "validation shapes": next(parts(task, args, "valid")).describe(),
        }


def _without_limit(option: Any) -> Any:
    """The limit counts in bytes, however it is spelt."""
    if isinstance(option, dict):
        return {name: value for name, value in option.items() if name != "max_memory"}
    return option
