"""`batch_conf.max_memory` in ESPnet's trainers: measure the model, plan in bytes."""

from argparse import Namespace
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from espnet_batching.integration import seams
from espnet_batching.samplers.budget import BudgetBatchSampler
from espnet_batching.samplers.request import Request

if TYPE_CHECKING:
    from espnet_batching.integration.calibration.training import Training

FILE_NAME = "memory_calibration.json"

# ESPnet passes the model to none of the functions that build its batches.
_training: "Training | None" = None


def install() -> None:
    from espnet2.tasks.abs_task import AbsTask

    seams.wrap(AbsTask, "main_worker", _main_worker, ["args"])
    seams.expect(AbsTask, "build_optimizers", ["args", "model"])


def build_sampler(
    task: Any, args: Namespace, iter_options: Any, mode: str, request: Request
) -> BudgetBatchSampler:
    """The sampler for a request with `max_memory`. The first call calibrates."""
    from espnet_batching.integration.calibration import refusals, sampler

    if _training is None or _training.model is None:
        raise refusals.no_model()
    result = _training.calibration
    cap = result.cap if request.train else result.valid_cap
    return sampler.in_bytes(request, result.streams, result.cost, cap)


def _main_worker(original: Callable[..., Any], task: Any, args: Namespace) -> Any:
    global _training
    confs = (getattr(args, f"{mode}batch_conf", None) or {} for mode in ("", "valid_"))
    if args.collect_stats or not any("max_memory" in conf for conf in confs):
        return original(task, args)
    from espnet_batching.integration.calibration import refusals
    from espnet_batching.integration.calibration.training import Training

    refusals.check(task, args)
    # On the task itself, as those with several optimisers override the method.
    seams.wrap(task, "build_optimizers", _build_optimizers)
    seams.wrap(task.trainer, "train_one_epoch", _train_one_epoch, ["iterator"])
    _training = Training(task, args, FILE_NAME)
    try:
        return original(task, args)
    finally:
        _training = None


def _build_optimizers(
    original: Callable[..., Any], task: Any, args: Namespace, model: Any
) -> Any:
    optimizers = original(task, args, model)
    if _training is not None:
        _training.model, _training.optimizers = model, optimizers
    return optimizers


def _train_one_epoch(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    if _training is None or "iterator" not in kwargs:
        return original(*args, **kwargs)
    return _training.first_epoch.watch(original, *args, **kwargs)
