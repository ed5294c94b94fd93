"""Turn the command's arguments into the training that they describe."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from espnet_batching.errors import BatchingError
from espnet_batching.options import at_least, convert
from espnet_batching.report import streams as discovery
from espnet_batching.report.streams import Streams
from espnet_batching.shapes import stream_name


@dataclass(frozen=True)
class Job:
    """A training's options and shape files. Relative paths start at `root`."""

    config: dict[str, Any]
    streams: Streams
    world_size: int
    root: Path
    config_file: Path | None


def describe_job(
    paths: Sequence[Path],
    config_file: Path | None = None,
    world_size: int | None = None,
    **overrides: Any,
) -> Job:
    """`paths` are shape files, a stats folder, a config or an experiment's folder."""
    for path in [*paths, *filter(None, [config_file])]:
        if not path.exists():
            raise BatchingError(f"{path}: no such file or folder.")
    named = [p / "config.yaml" if _is_experiment(p) else p for p in paths]
    configs = [p for p in named if p.suffix in (".yaml", ".yml")]
    data = [p for p in named if p not in configs]
    if config_file and config_file.is_dir() and not _is_experiment(config_file):
        data.append(config_file)  # `migrate STATS CONFIG`, in the order of `report`.
    elif config_file is not None:
        configs.append(
            config_file / "config.yaml" if config_file.is_dir() else config_file
        )
    if len(configs) > 1:
        raise BatchingError(f"Give one config, not {configs[0]} and {configs[1]}.")

    config = _read_config(configs[0]) if configs else {}
    root = Path()
    if len(data) == 1 and data[0].is_dir() and not _is_split(data[0]):
        streams = discovery.in_folder(data[0], config)
    elif data:
        streams = _as_given(data, config)
    elif config.get("train_shape_file"):
        files = convert(config["train_shape_file"], list[str], "train_shape_file")
        streams, root = Streams(files), _recipe_folder(configs[0], files[0])
    else:
        raise BatchingError(
            "Name the shape files or the stats folder, such as exp/asr_stats_raw_bpe. "
            "Only an experiment's config.yaml, which lists them, can stand alone."
        )
    if all(_is_split(root / file) for file in streams.files):
        streams.files = [os.path.join(file, "split.0") for file in streams.files]
        streams.notes.append("Each split is planned alone; this is the first.")

    if world_size is None:
        world_size = config.get("distributed") and config.get("dist_world_size") or 1
    given = {name: value for name, value in overrides.items() if value is not None}
    if "batch_bins" in given and isinstance(config.get("batch_conf"), Mapping):
        config["batch_conf"] = _without_own_budget(config["batch_conf"])
    ranks = at_least(world_size, 1, "world_size")
    source = configs[0].absolute() if configs else None
    return Job(config | given, streams, ranks, root, source)


def _is_experiment(path: Path) -> bool:
    """A stats folder may hold a config.yaml too, but that one lists no shapes."""
    return (path / "config.yaml").is_file() and not any(path.glob("train/*_shape*"))


def _is_split(path: Path) -> bool:
    return (path / "num_splits").is_file()


def _read_config(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            config = yaml.safe_load(file)
    except yaml.YAMLError as error:
        raise BatchingError(f"{path} is not valid YAML: {error}") from None
    if config is not None and not isinstance(config, dict):
        raise BatchingError(
            f"{path} is no training config: it lacks lines such as 'batch_size: 20'."
        )
    return config or {}


def _recipe_folder(config_file: Path, shape_file: str) -> Path:
    """Where the training ran: here, or a folder above the experiment."""
    for folder in (Path(), *config_file.absolute().parents):
        if (folder / shape_file).exists():
            return folder
    raise BatchingError(
        f"{config_file} lists the shape file {shape_file}, which is neither here nor "
        "above the experiment. Run this in the recipe's folder, or name the files."
    )


def _as_given(paths: Sequence[Path], config: Mapping[str, Any]) -> Streams:
    """Named files are taken as ESPnet would take them, however unusual."""
    streams = Streams([str(path) for path in paths])
    names = [stream_name(file) for file in streams.files]
    if "text" in names[1:] and discovery.is_synthesis(config, paths[0]):
        streams.notes.append(
            "Recipes for this task pass text_shape first. Name the stats folder to "
            "get their order."
        )
    for path, name in zip(paths, names, strict=True):
        completed = sorted(path.parent.glob(f"{name}_shape.*"))
        if discovery.is_text(name) and not path.suffix and completed:
            streams.notes.append(
                f"Recipes pass {completed[0].name}, which has the vocabulary size, "
                f"not {path.name}. Name that file, or the stats folder."
            )
    return streams


def _without_own_budget(batch_conf: Mapping[str, Any]) -> dict[str, Any]:
    """`--batch_bins` takes the place of a budget in bytes or in seconds."""
    other = ("max_memory", "max_seconds", "sample_rate", "frame_shift")
    return {name: value for name, value in batch_conf.items() if name not in other}
