"""Which of our names a training uses, and the combinations that cannot work."""

from argparse import Namespace
from collections.abc import Mapping
from typing import Any

from espnet_batching.errors import BatchingError
from espnet_batching.integration import seams
from espnet_batching.options import convert
from espnet_batching.samplers.batch_types import BATCH_TYPES
from espnet_batching.samplers.conf import for_validation

STREAM = "stream"
_OPTIONS = ("batch_conf", "valid_batch_conf", "collate_conf")


def setting(args: Namespace, name: str, mode: str) -> Any:
    """An option's value in one mode: validation's falls back to training's."""
    own = getattr(args, f"valid_{name}", None) if mode == "valid" else None
    return getattr(args, name, None) if own is None else own


def uses_plugin(args: Namespace) -> bool:
    """False for a stock run, which must go exactly as it would without us."""
    return any(getattr(args, name, None) for name in _OPTIONS) or any(
        is_ours(setting(args, "batch_type", mode))
        or setting(args, "iterator_type", mode) == STREAM
        for mode in ("train", "valid")
    )


def has_collate_conf(args: Namespace) -> bool:
    return bool(getattr(args, "collate_conf", None))


def is_ours(batch_type: object) -> bool:
    return isinstance(batch_type, str) and batch_type in BATCH_TYPES


def plans_epochs(batch_type: object) -> bool:
    """Whether this type draws its own epochs and deals them to the ranks."""
    return is_ours(batch_type) and BATCH_TYPES[str(batch_type)].deals_ranks


def check(args: Namespace, mode: str) -> None:
    """Refuse what cannot work in training (``train``) or validation (``valid``)."""
    seams.require_known_espnet()
    check_options(args, mode)


def check_options(args: Namespace, mode: str) -> None:
    """The part of `check` that a config alone decides."""
    prefix = "valid_" if mode == "valid" else ""
    batch_type = setting(args, "batch_type", mode)
    iterator = setting(args, "iterator_type", mode)
    conf = getattr(args, f"{prefix}batch_conf", None) or {}
    convert(conf, Mapping[str, Any], f"{prefix}batch_conf")
    if iterator == STREAM:
        return
    if conf:
        check_takes(f"{prefix}batch_conf", batch_type, prefix)
    if mode == "train" and is_ours(batch_type) and args.max_batch_size is not None:
        check_takes("max_batch_size", batch_type)
    if iterator != "sequence" and is_ours(batch_type):
        raise BatchingError(
            f"{prefix}iterator_type '{iterator}' forms its own batches, so it cannot "
            f"use {prefix}batch_type '{batch_type}'. Set {prefix}iterator_type to "
            f"'sequence', or {prefix}batch_type to one of ESPnet's own."
        )
    if iterator != "sequence" and mode == "train" and has_collate_conf(args):
        raise BatchingError(
            f"collate_conf has no effect with iterator_type '{iterator}'. Remove it, "
            f"or set iterator_type to 'sequence' or '{STREAM}'."
        )
    if mode == "valid" and batch_type == "budget":
        _check_one_budget(args, conf)
    check_keeps_batches(batch_type, getattr(args, "shuffle_within_batch", False))


def check_takes(option: str, batch_type: object, prefix: str = "") -> None:
    """Refuse an option that only the types which plan their epochs can honour."""
    if not plans_epochs(batch_type):
        takers = " or ".join(repr(name) for name in BATCH_TYPES if plans_epochs(name))
        raise BatchingError(
            f"{option} has no effect with {prefix}batch_type '{batch_type}'. "
            f"Remove it, or set {prefix}batch_type to {takers}."
        )


def _check_one_budget(args: Namespace, valid_conf: Mapping[str, Any]) -> None:
    bins = getattr(args, "valid_batch_bins", None)
    conf = for_validation(getattr(args, "batch_conf", None) or {}, valid_conf)
    if bins is not None and conf.get("max_seconds"):
        raise BatchingError(
            f"valid_batch_bins is {bins}, but max_seconds caps the validation batches. "
            "Remove it, or set valid_batch_conf.max_seconds to null."
        )


def check_keeps_batches(batch_type: object, shuffle_within_batch: bool) -> None:
    if shuffle_within_batch and plans_epochs(batch_type):
        raise BatchingError(
            "shuffle_within_batch: true moves utterances between batches, which would "
            f"undo the plan of batch_type '{batch_type}'. Set it to false: the batches "
            "are new in every epoch without it."
        )
