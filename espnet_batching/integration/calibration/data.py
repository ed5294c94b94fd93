"""A run's training and validation data, in the form that calibration probes."""

import copy
import dataclasses
import logging
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from espnet2.torch_utils.device_funcs import to_device
from espnet2.train.distributed_utils import DistributedOption
from espnet2.utils.build_dataclass import build_dataclass

from espnet_batching.integration.calibration.sampler import in_bytes
from espnet_batching.integration.factory import make_request
from espnet_batching.memory.calibration import describe_lengths
from espnet_batching.memory.corpus import Corpus
from espnet_batching.memory.hardest import MOST_CATEGORIES
from espnet_batching.options import parse
from espnet_batching.planning.cost import Cost, Ints
from espnet_batching.planning.epochs import Epoch
from espnet_batching.samplers.conf import BudgetConf, for_validation
from espnet_batching.samplers.pricing import price
from espnet_batching.samplers.selection import select_rows
from espnet_batching.samplers.settings import arguments_for, sizes_per_rank
from espnet_batching.shapes import read_shapes


def parts(task: Any, args: Namespace, mode: str) -> Iterator["Part"]:
    """All the data of one mode, or under `multiple_iterator` split after split."""
    # A preprocessor and a collate function of our own: training's may keep state.
    ranks = build_dataclass(DistributedOption, args)
    options = task.build_iter_options(args, ranks, mode)
    options.max_cache_size = 0.0
    if mode != "train" or not args.multiple_iterator:
        yield Part(task, args, options)
        return
    for index in range(int(Path(options.shape_files[0], "num_splits").read_text())):
        split, file = copy.copy(options), f"split.{index}"
        split.shape_files = [str(Path(p, file)) for p in options.shape_files]
        split.data_path_and_name_and_type = [
            (str(Path(p, file)), name, kind)
            for p, name, kind in options.data_path_and_name_and_type
        ]
        yield Part(task, args, split)


class Part:
    """One set of shape files, and the dataset behind it."""

    def __init__(self, task: Any, args: Namespace, options: Any) -> None:
        self._task, self._args, self._options = task, args, options
        request = make_request(args, options)
        arguments_for(request, BudgetConf)  # Refuses bad options before any probe.
        self._table = table = read_shapes(
            options.shape_files, request.utt2category_file
        )
        self._request = dataclasses.replace(request, shape_files=table)
        self._lengths = price(table, None, request.stretch)[0][: len(table.streams)]

    def describe(self) -> str:
        table = self._table
        widths = [table.row_widths(stream) for stream in range(len(table.streams))]
        widest = [int(width.max()) for width in widths]
        mixed = [] if table.category is None else [table.category]
        return f"{describe_lengths(np.vstack([self._lengths, *mixed]))}, {widest} wide"

    def corpus(self) -> Corpus:
        request, table = self._request, self._table
        options = request.batch_conf
        if not request.train:
            options = for_validation(options, request.valid_batch_conf)
        conf = parse(BudgetConf, options, "batch_conf")
        with _samplers_silenced():
            mode = "train" if request.train else "valid"
            rows = select_rows(table, self._lengths, conf, None, 1, mode)
        least, largest = sizes_per_rank(
            request.min_batch_size,
            request.max_batch_size,
            1 if conf.per_gpu else request.world_size,
        )
        chosen = {**request.batch_conf, **request.valid_batch_conf}.get("oversize")
        return Corpus(
            self._lengths,
            rows,
            self._make_batch,
            self._plan,
            name=self._name,
            categories=self._categories(rows),
            min_batch_size=least,
            max_batch_size=largest,
            oversize_allowed=conf.oversize != "error"
            if request.train
            else chosen == "keep",
            other_ways=(
                "set batch_conf.oversize to 'drop'"
                if request.train
                else "leave it out with valid_batch_conf.max_length"
            ),
        )

    def _name(self, row: int) -> str:
        return (
            f"utterance {self._table.key_list([row])[0]!r} ({self._table.where(row)})"
        )

    def _plan(self, cost: Cost, cap: float) -> Epoch:
        with _samplers_silenced():
            sampler = in_bytes(self._request, self._table.streams, cost, cap)
        # The hardest batch may be any rank's.
        return Epoch.joined(sampler.epochs(0))

    def _categories(self, rows: Ints) -> Ints | None:
        """Numbered from the widest. Of many, those of equal widths count as one."""
        category, widths = self._table.category, self._table.widths
        if category is None:
            return None
        if widths.shape[1] > MOST_CATEGORIES:
            widths, kind = np.unique(widths, axis=1, return_inverse=True)
            category = kind[category]
        counts = np.bincount(category[rows], minlength=widths.shape[1])
        order = np.lexsort((-counts, -np.log1p(widths).sum(axis=0), counts == 0))
        return np.argsort(order)[category] if len(order) > 1 else None

    @cached_property
    def _dataset(self) -> Any:
        return self._task.build_dataset(self._args, self._options)

    def _make_batch(self, rows: Ints) -> dict[str, Any]:
        sign = -1 if self._request.sort_in_batch == "descending" else 1
        rows = rows[np.argsort(sign * self._lengths[0, rows], kind="stable")]
        loaded = {row: self._load(row) for row in np.unique(rows)}
        keys, batch = self._options.collate_fn(
            [(loaded[row][0], dict(loaded[row][1])) for row in rows]
        )
        device = "cuda" if self._args.ngpu > 0 else "cpu"
        return {**to_device(batch, device), "utt_id": keys}

    def _load(self, row: int) -> tuple[str, dict[str, Any]]:
        key, data = self._dataset[self._table.key_list([row])[0]]
        # Audio is stretched, and tokens are left whole, only now and then (S2T drops
        # prompts at random). The plan must hold for the longest outcome.
        for name, length in zip(
            self._table.streams, self._lengths[:, row], strict=True
        ):
            if name in data and len(data[name]) < length:
                is_tokens = data[name].dtype.kind == "i"
                if is_tokens or name in (self._request.stretch or {}):
                    data[name] = np.resize(data[name], (length, *data[name].shape[1:]))
        return key, data


@contextmanager
def _samplers_silenced() -> Iterator[None]:
    """Only the plan that is used belongs in the log."""
    logger = logging.getLogger("espnet_batching.samplers")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)
