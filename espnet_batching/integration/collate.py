"""Picks the collate function of a training, and applies ``collate_conf``."""

from argparse import Namespace
from dataclasses import dataclass
from typing import Any

from espnet2.train.collate_fn import CommonCollateFn

from espnet_batching.collate import CommonCollate
from espnet_batching.collate.aligned_crop import CropConf, CroppingCollate
from espnet_batching.collate.ordering import Ordering
from espnet_batching.errors import BatchingError
from espnet_batching.integration.factory import ranks
from espnet_batching.options import option, parse
from espnet_batching.shapes import stream_name


@dataclass(frozen=True)
class CollateConf:
    """The options under ``collate_conf``."""

    crop: CropConf | None = option(None, "Train on a random window of each utterance.")


def choose_collate(args: Namespace, iter_options: Any, mode: str) -> Any:
    collate = replace_stock(iter_options.collate_fn)
    crop = crop_conf(args, iter_options, mode)
    if crop is None:
        return collate
    rank = ranks(iter_options.distributed)["rank"]
    return CroppingCollate(collate, crop, ordering(args, iter_options), args.seed, rank)


def replace_stock(collate: Any) -> Any:
    """Our equal of ``CommonCollateFn``. A subclass may do anything, and so stays."""
    if type(collate) is not CommonCollateFn:
        return collate
    return CommonCollate(
        collate.float_pad_value, collate.int_pad_value, collate.not_sequence
    )


def crop_conf(args: Namespace, iter_options: Any, mode: str) -> CropConf | None:
    conf = parse(CollateConf, getattr(args, "collate_conf", None), "collate_conf")
    if conf.crop is None or mode != "train":
        return None
    # A preprocessor may add or remove names, so each batch is checked as well.
    data = iter_options.data_path_and_name_and_type
    conf.crop.refuse_transcripts([name for _, name, _ in data])
    for name in conf.crop.streams:
        if name in getattr(iter_options.collate_fn, "not_sequence", ()):
            raise BatchingError(
                f"collate_conf.crop.streams names {name!r}, which this task does not "
                "treat as a sequence. Take it off the list."
            )
    return conf.crop


def ordering(args: Namespace, iter_options: Any) -> Ordering:
    first = stream_name(iter_options.shape_files[0])
    return Ordering(first, descending=args.sort_in_batch != "ascending")
