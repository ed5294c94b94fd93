"""Hands ESPnet's ``SequenceIterFactory`` the sampler itself.

The stock route lists a sampler once, and so would repeat one epoch for ever.
"""

import logging
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from espnet2.iterators.sequence_iter_factory import SequenceIterFactory
from espnet2.train.collate_fn import CommonCollateFn

from espnet_batching.collate import CommonCollate
from espnet_batching.collate.ordering import Ordering
from espnet_batching.errors import BatchingError
from espnet_batching.integration import calibration, seams
from espnet_batching.integration.overruns import OverrunWatch
from espnet_batching.samplers.batch_types import BATCH_TYPES
from espnet_batching.samplers.request import Request, categories_beside

logger = logging.getLogger(__name__)


def build(task: Any, args: Namespace, options: Any, mode: str) -> SequenceIterFactory:
    """The factory of a batch type that plans its own epochs."""
    sampler = make_sampler(task, args, options, mode)
    _warn_of_unfinished_update(options.num_iters_per_epoch, sampler.settings.accum_grad)
    # A single process needs every key, and None spares it a set of them all.
    keys = sampler.rank_keys() if options.distributed else None
    dataset = task.build_dataset(args, options, keys)
    logger.info("[%s] dataset:\n%s", mode, dataset)
    factory = SequenceIterFactory(
        dataset=dataset,
        batches=sampler,
        seed=args.seed,
        num_iters_per_epoch=options.num_iters_per_epoch,
        num_workers=args.num_workers,
        collate_fn=options.collate_fn,
        pin_memory=args.ngpu > 0,
    )
    return following_the_plan(factory)


def make_sampler(task: Any, args: Namespace, options: Any, mode: str) -> Any:
    request = make_request(args, options)
    conf = {**request.batch_conf, **({} if options.train else request.valid_batch_conf)}
    check_one_device_per_rank(args, options, conf)
    if hasattr(args, "lightning_conf") and request.rank == 0:
        # lightning_train applies --log_level to Lightning's logger alone.
        logging.basicConfig()
        logging.getLogger("espnet_batching.samplers").setLevel(args.log_level)
    if "max_memory" in conf:
        return calibration.build_sampler(task, args, options, mode, request)
    return BATCH_TYPES[options.batch_type].from_request(request)


def make_request(args: Namespace, options: Any) -> Request:
    """What one of ESPnet2's trainers asks of a sampler, on this rank."""
    first_file = Path(options.data_path_and_name_and_type[0][0])
    config = vars(args).copy()
    if hasattr(args, "lightning_conf"):
        config["accum_grad"] = args.lightning_conf.get("accumulate_grad_batches", 1)
    return Request.from_config(
        config,
        options.train,
        shape_files=options.shape_files,
        batch_size=options.batch_size,
        batch_bins=options.batch_bins,
        utt2category_file=categories_beside(first_file),
        **ranks(options.distributed),
    )


def ranks(distributed: bool) -> dict[str, int]:
    if not distributed:
        return {"world_size": 1, "rank": 0}
    return {
        "world_size": torch.distributed.get_world_size(),
        "rank": torch.distributed.get_rank(),
    }


def following_the_plan(factory: SequenceIterFactory) -> SequenceIterFactory:
    """Keep the sampler's order, and watch the lengths that come out."""
    sampler, collate = factory.sampler, factory.collate_fn
    watch = OverrunWatch(sampler)
    if sampler.settings.stretch and isinstance(
        collate, CommonCollateFn | CommonCollate
    ):
        # Random stretching undoes the order by length that RNN encoders rely on.
        descending = sampler.settings.sort_in_batch == "descending"
        ordering = Ordering(sampler.table.streams[0], descending)
        factory.collate_fn = partial(_collate_sorted, collate, ordering)

    def build_iter(
        original: Callable[..., Any], epoch: int, shuffle: Any = None
    ) -> Any:
        # MultipleIterFactory asks for a shuffle. The sampler has done that, and a
        # second one would move the hardest batches away from the start.
        return watch.over(original(epoch, False))

    seams.wrap(factory, "build_iter", build_iter)
    return factory


def announcing_epochs(factory: SequenceIterFactory) -> SequenceIterFactory:
    """Tell a collate function that draws at random which epoch it is in."""

    def build_iter(
        original: Callable[..., Any], epoch: int, shuffle: Any = None
    ) -> Any:
        factory.collate_fn.set_epoch(epoch)
        return original(epoch, shuffle)

    if hasattr(factory.collate_fn, "set_epoch"):
        seams.wrap(factory, "build_iter", build_iter)
    return factory


def _collate_sorted(collate: Callable[..., Any], ordering: Ordering, batch: Any) -> Any:
    return collate(ordering.sort(batch))


def check_one_device_per_rank(args: Namespace, options: Any, conf: Any) -> None:
    for name in ("per_gpu", "max_memory"):
        if conf.get(name) and args.ngpu > 1 and not options.distributed:
            raise BatchingError(
                f"batch_conf.{name} needs one process for each GPU, but this run "
                f"spreads each batch over {args.ngpu} GPUs with DataParallel. Add "
                "--multiprocessing_distributed true."
            )


def _warn_of_unfinished_update(steps: int | None, accum_grad: int) -> None:
    if steps is not None and steps % accum_grad:
        logger.warning(
            "num_iters_per_epoch leaves %d steps, no multiple of accum_grad %d. The "
            "gradients left at an epoch's end are in no checkpoint, so a resumed run "
            "can end with other weights.",
            steps,
            accum_grad,
        )
