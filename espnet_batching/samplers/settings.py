"""The arguments that `budget` and `bucket` take besides `batch_conf`."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Literal

from espnet_batching.errors import BatchingError
from espnet_batching.options import at_least, convert, parse
from espnet_batching.samplers.conf import CommonConf, for_validation
from espnet_batching.samplers.request import Request

MAX_RANKS = 1 << 16
MAX_ACCUM_GRAD = 1 << 16


@dataclass(frozen=True)
class Settings:
    shuffle: bool
    sort_in_batch: Literal["descending", "ascending"]
    world_size: int
    rank: int
    min_batch_size: int
    max_batch_size: int | None
    utt2category_file: str | None
    accum_grad: int
    stretch: dict[str, float] | None

    def __post_init__(self) -> None:
        for field in fields(self):
            value = convert(getattr(self, field.name), field.type, field.name)
            object.__setattr__(self, field.name, value)
        for name in ("world_size", "min_batch_size", "accum_grad"):
            at_least(getattr(self, name), 1, name)
        for name, limit in (("world_size", MAX_RANKS), ("accum_grad", MAX_ACCUM_GRAD)):
            if getattr(self, name) > limit:
                raise BatchingError(
                    f"{name} is {getattr(self, name):,}; the limit is {limit:,}."
                )
        if not 0 <= self.rank < self.world_size:
            raise BatchingError(
                f"rank must be 0 to {self.world_size - 1} for world_size"
                f" {self.world_size}, not {self.rank}."
            )
        if not all(1 <= factor <= 100 for factor in (self.stretch or {}).values()):
            raise BatchingError(
                f"stretch must hold factors from 1 to 100, not {self.stretch}."
            )

    @property
    def mode(self) -> str:
        return "train" if self.shuffle else "valid"


def sizes_per_rank(
    min_batch_size: int, max_batch_size: int | None, shared_by: int
) -> tuple[int, int | None]:
    """The least and the largest batch of one of `shared_by` ranks."""
    least = -(-min_batch_size // shared_by)
    if max_batch_size is None:
        return least, None
    if max_batch_size // shared_by < least:
        raise BatchingError(
            f"max_batch_size is {max_batch_size}, but min_batch_size {min_batch_size}"
            f" on {shared_by} rank(s) needs {least * shared_by}. Raise max_batch_size."
        )
    return least, max_batch_size // shared_by


def arguments_for(request: Request, conf_class: type[CommonConf]) -> dict[str, Any]:
    """A sampler's keyword arguments, a checked `batch_conf` among them."""
    if not request.padding:
        raise BatchingError(
            "padding is false, but this batch type prices padded batches. Use"
            " fast_numel."
        )
    conf = convert(request.batch_conf or {}, Mapping[str, Any], "batch_conf")
    if request.train:
        parse(conf_class, conf, "batch_conf")
        conf = _with_default_groups(conf, request)
    else:
        # Training may use another batch type, with options that this one lacks.
        known = {field.name for field in fields(conf_class)}
        own = convert(
            request.valid_batch_conf or {}, Mapping[str, Any], "valid_batch_conf"
        )
        conf = for_validation({name: conf[name] for name in conf if name in known}, own)
        parse(conf_class, conf, "valid_batch_conf")
    shared = [field.name for field in fields(Settings) if field.name != "shuffle"]
    return {
        "shuffle": request.train,
        **{name: getattr(request, name) for name in shared},
        **conf,
    }


def _with_default_groups(conf: dict[str, Any], request: Request) -> dict[str, Any]:
    weights = conf.get("weights")
    if weights and not weights.get("utt2group") and request.data_dir is not None:
        folder = Path(request.data_dir)
        for path in (folder / "utt2group", folder / "utt2group.gz"):
            if path.exists():
                return {**conf, "weights": {**weights, "utt2group": str(path)}}
    return conf
