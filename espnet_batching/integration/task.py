"""The wrappers around ESPnet2's ``AbsTask``. A stock run passes straight through."""

import copy
from argparse import Namespace
from collections.abc import Callable
from types import ModuleType
from typing import Any

from espnet_batching.integration import (
    arguments,
    batch_sampler,
    calibration,
    factory,
    seams,
    usage,
)


def install(module: ModuleType) -> None:
    batch_sampler.wrap_builder(module)
    task = module.AbsTask
    where = ("args", "distributed_option", "mode")
    seams.wrap(task, "get_parser", arguments.get_parser)
    seams.wrap(task, "check_required_command_args", _check_command, ["args"])
    seams.wrap(task, "build_iter_options", _build_options, where)
    seams.wrap(task, "build_iter_factory", _build_factory, [*where, "kwargs"])
    seams.wrap(task, "build_multiple_iter_factory", _build_multiple_factory, where)
    seams.wrap(
        task,
        "build_sequence_iter_factory",
        _build_sequence_factory,
        ["args", "iter_options", "mode"],
    )
    seams.expect(task, "build_dataset", ["args", "iter_options", "keys_to_load"])
    seams.expect(module.SequenceIterFactory, "build_iter", ["epoch", "shuffle"])
    calibration.install()


def _check_command(original: Callable[..., Any], task: Any, args: Namespace) -> Any:
    """Refuse before any worker is spawned, model built or config.yaml replaced."""
    result = original(task, args)
    if usage.uses_plugin(args) and not args.collect_stats:
        usage.check(args, "train")
        usage.check(args, "valid")
    return result


def _build_options(
    original: Callable[..., Any],
    task: Any,
    args: Namespace,
    distributed_option: Any,
    mode: str,
) -> Any:
    """Every route comes by here, also those that skip ``AbsTask.main``."""
    options = original(task, args, distributed_option, mode)
    if usage.uses_plugin(args) and mode != "plot_att":
        usage.check(args, mode)
        needs_our_factory = usage.plans_epochs(options.batch_type) or (
            mode == "train" and usage.has_collate_conf(args)
        )
        if needs_our_factory:
            options.batch_type = batch_sampler.Unserved(options.batch_type)
    return options


def _build_factory(
    original: Callable[..., Any],
    task: Any,
    args: Namespace,
    distributed_option: Any,
    mode: str,
    kwargs: dict[str, Any] | None = None,
) -> Any:
    if usage.setting(args, "iterator_type", mode) != usage.STREAM:
        return original(task, args, distributed_option, mode, kwargs)
    from espnet_batching.integration import stream

    options = task.build_iter_options(args, distributed_option, mode)
    return stream.build_factory(task, args, _served(options, **kwargs or {}), mode)


def _build_multiple_factory(
    original: Callable[..., Any],
    task: Any,
    args: Namespace,
    distributed_option: Any,
    mode: str,
) -> Any:
    """Plan each split once now: ESPnet would come to a bad one only hours later."""
    built = original(task, args, distributed_option, mode)
    sequence = usage.setting(args, "iterator_type", mode) == "sequence"
    if sequence and usage.plans_epochs(usage.setting(args, "batch_type", mode)):
        options = task.build_iter_options(args, distributed_option, mode)
        for build_split in built.build_funcs:
            split = _served(options, **build_split.keywords["kwargs"])
            factory.make_sampler(task, args, split, mode)
    return built


def _build_sequence_factory(
    original: Callable[..., Any],
    task: Any,
    args: Namespace,
    iter_options: Any,
    mode: str,
) -> Any:
    if not (usage.is_ours(iter_options.batch_type) or usage.has_collate_conf(args)):
        return original(task, args, iter_options, mode)
    from espnet_batching.integration.collate import choose_collate

    options = _served(iter_options)
    options.collate_fn = choose_collate(args, options, mode)
    if usage.plans_epochs(options.batch_type):
        built = factory.build(task, args, options, mode)
    else:
        built = original(task, args, options, mode)
    return factory.announcing_epochs(built)


def _served(options: Any, **changes: Any) -> Any:
    served = copy.copy(options)
    vars(served).update({"batch_type": str(options.batch_type), **changes})
    return served
