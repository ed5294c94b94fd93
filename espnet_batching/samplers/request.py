"""All that ESPnet knows when it asks for a sampler."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from espnet_batching.samplers.stretch import worst_stretch
from espnet_batching.shapes import ShapeTable, stream_name

_AS_IN_CONFIG = (
    "sort_in_batch",
    "sort_batch",
    "min_batch_size",
    "max_batch_size",
    "batch_conf",
    "valid_batch_conf",
)


@dataclass(frozen=True)
class Request:
    """The defaults are those of ESPnet's trainers.

    `data_dir` is the folder of the first data file, where `utt2group` is looked for.
    """

    shape_files: Sequence[str] | ShapeTable
    batch_size: int = 20
    batch_bins: int = 1_000_000
    train: bool = True
    sort_in_batch: str = "descending"
    sort_batch: str = "descending"
    drop_last: bool = False
    min_batch_size: int = 1
    max_batch_size: int | None = None
    padding: bool = True
    utt2category_file: str | None = None
    data_dir: str | Path | None = None
    world_size: int = 1
    rank: int = 0
    accum_grad: int = 1
    stretch: Mapping[str, float] | None = None
    batch_conf: Mapping[str, Any] = field(default_factory=dict)
    valid_batch_conf: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def from_config(
        cls, config: Mapping[str, Any], train: bool, **overrides: Any
    ) -> "Request":
        """Read a training YAML, or the arguments of a run."""
        mode = "train" if train else "valid"
        found: dict[str, Any] = {name: config.get(name) for name in _AS_IN_CONFIG}
        found["shape_files"] = config.get(f"{mode}_shape_file") or []
        found["drop_last"] = config.get("drop_last_iter")
        for name in ("batch_size", "batch_bins"):
            own = None if train else config.get(f"valid_{name}")
            found[name] = config.get(name) if own is None else own
        if data := config.get(f"{mode}_data_path_and_name_and_type"):
            path = data[0].rsplit(",", 2)[0] if isinstance(data[0], str) else data[0][0]
            found["data_dir"] = Path(path).parent
            found["utt2category_file"] = categories_beside(Path(path))
        if train:
            found["accum_grad"] = config.get("accum_grad")
            found["stretch"] = _stretch(
                config, overrides.get("shape_files", found["shape_files"])
            )
        given = {name: value for name, value in found.items() if value is not None}
        return cls(**{**given, "train": train, **overrides})


def categories_beside(data_file: Path) -> str | None:
    """The `utt2category` file that goes with a task's first data file."""
    places = [data_file.parent / "utt2category"]
    if re.fullmatch(r"split\.\d+", data_file.name):
        # split_scps turns each file into a folder of splits.
        whole = data_file.parent.parent / "utt2category"
        places += [whole / data_file.name, whole]
    return next((str(path) for path in places if path.is_file()), None)


def _stretch(
    config: Mapping[str, Any], files: Sequence[str] | ShapeTable
) -> dict[str, float] | None:
    # Some tasks take the preprocessor's options at the top level.
    preprocessor = {**config, **(config.get("preprocessor_conf") or {})}
    factor = worst_stretch(preprocessor)
    if factor == 1 or not config.get("use_preprocessor", True) or not len(files):
        return None
    streams = (
        files.streams
        if isinstance(files, ShapeTable)
        else list(map(stream_name, files))
    )
    speech = preprocessor.get("speech_name") or "speech"
    return {speech if speech in streams else streams[0]: factor}
