"""The runs in which `max_memory` could not be kept, and why."""

from argparse import Namespace
from typing import Any

from espnet_batching.errors import BatchingError
from espnet_batching.integration.calibration.steps import knows_trainer
from espnet_batching.integration.usage import setting

_OTHER_BUDGETS = ("cost", "max_seconds", "sample_rate", "frame_shift", "per_gpu")
_SHARDING = ("use_deepspeed", "sharded_ddp")


def check(task: Any, args: Namespace) -> None:
    _check_budget(args)
    for mode, prefix in (("train", ""), ("valid", "valid_")):
        for name, needed in (("iterator_type", "sequence"), ("batch_type", "budget")):
            if (value := setting(args, name, mode)) != needed:
                raise BatchingError(
                    f"batch_conf.max_memory cannot limit the batches of {prefix}{name} "
                    f"'{value}'. Set {prefix}{name} to '{needed}'."
                )
    for name in _SHARDING:
        if getattr(args, name, False):
            raise BatchingError(
                f"batch_conf.max_memory cannot be measured with {name}: true, which "
                "spreads the training state over the devices after the batches are "
                "planned. Turn that off, or use batch_bins."
            )
    if not knows_trainer(task.trainer):
        raise BatchingError(
            f"batch_conf.max_memory cannot rehearse the steps of "
            f"{task.trainer.__name__}, only those of Trainer and GANTrainer. Use "
            "batch_bins."
        )


def no_model() -> BatchingError:
    return BatchingError(
        "batch_conf.max_memory needs the model and its optimisers before the first "
        "step, which only ESPnet's own trainers (espnet2.bin.<task>_train) provide, "
        "and lightning_train does not. Use batch_bins, or measure the model yourself "
        "with espnet_batching.memory.calibrate."
    )


def _check_budget(args: Namespace) -> None:
    conf = getattr(args, "batch_conf", None) or {}
    valid = getattr(args, "valid_batch_conf", None) or {}
    if "max_memory" in valid:
        raise BatchingError(
            "valid_batch_conf.max_memory is not an option. Set batch_conf.max_memory, "
            "which holds for validation too."
        )
    rivals = [
        f"{where}.{name}"
        for where, options in (("batch_conf", conf), ("valid_batch_conf", valid))
        for name in _OTHER_BUDGETS
        if name in options and (name, options[name]) != ("per_gpu", True)
    ]
    if args.valid_batch_bins is not None:
        rivals.append("valid_batch_bins")
    if rivals:
        raise BatchingError(
            "batch_conf.max_memory sets the cost and the budget of each device, for "
            f"training and validation. Remove {' and '.join(rivals)}, or max_memory."
        )
