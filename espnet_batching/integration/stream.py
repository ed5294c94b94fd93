"""``iterator_type: stream``: batches budgeted by the lengths after preprocessing."""

import logging
from argparse import Namespace
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from espnet2.iterators.abs_iter_factory import AbsIterFactory

from espnet_batching.collate.common import Batch
from espnet_batching.errors import BatchingError, first_few
from espnet_batching.integration.collate import crop_conf, ordering, replace_stock
from espnet_batching.integration.factory import check_one_device_per_rank, make_request
from espnet_batching.options import at_least, convert, option, parse
from espnet_batching.samplers.conf import for_validation
from espnet_batching.samplers.request import Request
from espnet_batching.samplers.settings import sizes_per_rank
from espnet_batching.shapes import read_keys, read_labels
from espnet_batching.shapes.arrow import take
from espnet_batching.streaming.buffers import BufferPlanner
from espnet_batching.streaming.reading import Reader
from espnet_batching.streaming.utterances import (
    BATCHES_PER_BUFFER,
    REPEATING,
    UtteranceStream,
)

logger = logging.getLogger(__name__)

# `folded` is ESPnet's default, so it cannot be told from a type that was never set.
_BATCH_TYPES = ("budget", "numel", "fast_numel", "folded")


@dataclass(frozen=True)
class StreamConf:
    """The options under ``batch_conf`` with ``iterator_type: stream``."""

    buffer_size: int | None = option(
        None,
        "Utterances that each rank loads and plans together. By default, enough for "
        f"about {BATCHES_PER_BUFFER} batches.",
    )
    per_gpu: bool = option(False, "batch_bins is for each rank, not for all together.")
    oversize: Literal["error", "keep"] = option(
        "error", "An utterance over the cap stops the run, or gets a batch of its own."
    )

    def __post_init__(self) -> None:
        if self.buffer_size is not None:
            at_least(self.buffer_size, 2, "batch_conf.buffer_size")


@dataclass
class StreamIterFactory(AbsIterFactory):
    stream: UtteranceStream

    def build_iter(self, epoch: int, shuffle: bool | None = None) -> Iterable[Batch]:
        return _Epoch(self.stream, epoch, shuffle)


@dataclass
class _Epoch:
    """No bare generator: Lightning starts over after its sanity check."""

    stream: UtteranceStream
    number: int
    shuffle: bool | None

    def __iter__(self) -> Iterator[Batch]:
        return self.stream.epoch(self.number, self.shuffle)


def build_factory(
    task: Any, args: Namespace, iter_options: Any, mode: str
) -> AbsIterFactory:
    if mode == "plot_att":
        # A few utterances, one to a batch: ESPnet's own route reads no lengths either.
        return task.build_sequence_iter_factory(args, iter_options, mode)
    request = make_request(args, iter_options)
    _refuse_what_cannot_hold(args, iter_options)
    conf = _read_conf(request)
    check_one_device_per_rank(args, iter_options, vars(conf))
    crop = crop_conf(args, iter_options, mode)
    keys, categories = _share_of_rank(iter_options.shape_files[0], request)
    planner = _planner(request, conf, categories)
    dataset = task.build_dataset(args, iter_options, set(keys))
    logger.info("[%s] dataset:\n%s", mode, dataset)
    stream = UtteranceStream(
        keys,
        Reader(dataset, args.num_workers, crop),
        planner,
        replace_stock(iter_options.collate_fn),
        ordering(args, iter_options),
        buffer_size=conf.buffer_size,
        shuffle=request.train,
        seed=args.seed,
        accum_grad=request.accum_grad if request.train else 1,
        world_size=request.world_size,
        rank=request.rank,
    )
    logger.info(
        f"[{mode}] stream: {len(keys):,} utterances on this rank, in buffers of up to "
        f"{stream.buffer_size:,}; cap {planner.cap:,} padded elements per rank, "
        f"{planner.cap * request.world_size:,} in all"
    )
    return StreamIterFactory(stream)


def _refuse_what_cannot_hold(args: Namespace, options: Any) -> None:
    if options.batch_type not in _BATCH_TYPES:
        raise BatchingError(
            "iterator_type 'stream' fills each batch up to batch_bins elements, which "
            f"batch_type '{options.batch_type}' does not. Set batch_type to 'budget'."
        )
    if options.num_iters_per_epoch is not None:
        raise BatchingError(
            f"num_iters_per_epoch is {options.num_iters_per_epoch}, but iterator_type "
            "'stream' learns where a batch ends only by loading the data, so it could "
            "not resume within a pass. Remove it, or use iterator_type 'sequence'."
        )
    neutral = {
        "drop_last_iter": False,
        "shuffle_within_batch": False,
        "min_batch_size": 1,
    }
    for name, value in neutral.items():
        if getattr(args, name, value) != value:
            raise BatchingError(
                f"{name} is {getattr(args, name)}, but iterator_type 'stream' keeps "
                f"every utterance and every batch within batch_bins. Remove {name}."
            )


def _read_conf(request: Request) -> StreamConf:
    conf = convert(request.batch_conf, Mapping[str, Any], "batch_conf")
    if request.train:
        return parse(StreamConf, conf, "batch_conf")
    own = convert(request.valid_batch_conf, Mapping[str, Any], "valid_batch_conf")
    return parse(StreamConf, for_validation(conf, own), "valid_batch_conf")


def _share_of_rank(path: str, request: Request) -> tuple[list[str], dict[str, int]]:
    """This rank's keys, the same for the whole run, and their categories."""
    index = read_keys(path)
    rows = index.order[request.rank % len(index) :: request.world_size]
    keys = take(index.array, rows).to_pylist()
    if len(index) < request.world_size:
        spare = index.order[np.arange(len(index), request.world_size) % len(index)]
        logger.warning(REPEATING, first_few(take(index.array, spare).to_pylist()))
    if request.utt2category_file is None:
        return keys, {}
    codes = read_labels(str(request.utt2category_file), index).codes[rows]
    return keys, dict(zip(keys, codes.tolist(), strict=True))


def _planner(
    request: Request, conf: StreamConf, categories: dict[str, int]
) -> BufferPlanner:
    shares = 1 if conf.per_gpu else request.world_size
    return BufferPlanner(
        cap=at_least(request.batch_bins, shares, "batch_bins") // shares,
        shares=shares,
        max_batch_size=sizes_per_rank(1, request.max_batch_size, shares)[1],
        keep_oversize=conf.oversize == "keep",
        categories=categories,
    )
