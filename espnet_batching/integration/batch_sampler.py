"""Our types in ESPnet's ``BATCH_TYPES`` and ``build_batch_sampler``."""

import dataclasses
import inspect
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any

from espnet_batching.errors import BatchingError
from espnet_batching.integration import seams, usage
from espnet_batching.options import convert
from espnet_batching.samplers.batch_types import BATCH_TYPES
from espnet_batching.samplers.request import Request


class Unserved(str):
    """A task's batch type, on its way to our wrapper of the sequence factory.

    If it reaches ``build_batch_sampler`` instead, the task has a factory of its own,
    which would freeze the batches and never see our options.
    """


def install(module: ModuleType) -> None:
    module.BATCH_TYPES.update({k: cls.description for k, cls in BATCH_TYPES.items()})
    wrap_builder(module)


def wrap_builder(module: ModuleType) -> None:
    """For ESPnet's modules that hold their own reference to the function."""
    seams.wrap(module, "build_batch_sampler", _build, ["type", "shape_files"])


def request_fields(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """``build_batch_sampler``'s arguments, where unknown ones count as batch_conf."""
    names = {field.name for field in dataclasses.fields(Request)}
    fields = {name: value for name, value in arguments.items() if name in names}
    loose = {
        name: value
        for name, value in arguments.items()
        if name not in {*names, "type", "fold_lengths"}
    }
    conf = convert(fields.get("batch_conf") or {}, Mapping[str, Any], "batch_conf")
    return {"shape_files": [], **fields, "batch_conf": {**conf, **loose}}


def _build(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    name = args[0] if args else kwargs.get("type")
    if isinstance(name, Unserved):
        seams.require_known_espnet()
        raise BatchingError(
            "This task builds its batches without AbsTask.build_sequence_iter_factory "
            "(as ESPnet-EZ does for a dataset object), so it cannot use the batch "
            "types 'budget' and 'bucket', or collate_conf. Use 'fast_numel', or give "
            "your own SequenceIterFactory the sampler itself, with shuffle=False."
        )
    if not usage.is_ours(name):
        if "batch_conf" in kwargs:
            usage.check_takes("batch_conf", name)
        return original(*args, **kwargs)
    seams.require_known_espnet()
    given = inspect.signature(original).bind_partial(*args)
    given.apply_defaults()
    request = Request(**request_fields({**given.arguments, **kwargs}))
    return BATCH_TYPES[str(name)].from_request(request)
