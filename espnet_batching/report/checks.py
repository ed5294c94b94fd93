"""Refuse a config that the trainer would refuse, without loading the trainer."""

from argparse import Namespace
from collections.abc import Mapping
from difflib import get_close_matches
from typing import Any

from espnet_batching.errors import BatchingError
from espnet_batching.integration import usage
from espnet_batching.options import convert
from espnet_batching.samplers.conf import BucketConf, BudgetConf
from espnet_batching.samplers.request import Request
from espnet_batching.samplers.settings import arguments_for

_TOP_LEVEL = [
    f"{mode}batch_{name}"
    for mode in ("", "valid_")
    for name in ("type", "bins", "size", "conf")
] + ["min_batch_size", "max_batch_size"]
# Tasks have options of their own, so only names that no task uses can be refused.
_IN_BATCH_CONF = ("max_memory", "max_repeat", "max_seconds", "oversize", "per_gpu")
_CONFS = {"budget": BudgetConf, "bucket": BucketConf}


def check_config(config: Mapping[str, Any]) -> None:
    """`config` has a `batch_type` and an `iterator_type`."""
    for name in config:
        _check_name(str(name))
    for option in ("drop_last_iter", "shuffle_within_batch"):
        convert(config.get(option, False), bool, option)
    args = Namespace(**{"max_batch_size": None} | {str(k): config[k] for k in config})
    for mode in ("train", "valid"):
        usage.check_options(args, mode)
    conf = _CONFS.get(str(usage.setting(args, "batch_type", "valid")))
    if conf and usage.setting(args, "iterator_type", "valid") == "sequence":
        arguments_for(Request.from_config(config, train=False), conf)


def _check_name(name: str) -> None:
    if name in _IN_BATCH_CONF:
        raise BatchingError(
            f"The config has {name} at the top level. Indent it under batch_conf."
        )
    near = get_close_matches(name, _TOP_LEVEL, n=1, cutoff=0.9)
    if near and name not in _TOP_LEVEL:
        raise BatchingError(f"The config has {name!r}. Did you mean {near[0]!r}?")
