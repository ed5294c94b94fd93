"""Find the shape files in a stats folder as ESPnet's recipes would pass them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from fnmatch import filter as matching
from pathlib import Path
from typing import Any

from espnet_batching.errors import BatchingError, first_few

# Collecting stats writes a shape file for every input, but recipes pass only these.
_RECOGNITION = ("speech", "text_prev", "text_ctc", "text", "src_text")
_SYNTHESIS = ("text", "speech", "singing")
_ENHANCEMENT = ("speech_mix", "speech_ref*", "enroll_ref*", "dereverb_ref*", "noise*")

_SHAPE_FILE = re.compile(r"(?P<stream>.+)_shape(\.(?P<tokens>(?!gz$)\w+))?(\.gz)?")


@dataclass
class Streams:
    """Shape files in the order that training gets them."""

    files: list[str]
    # The sizes that the recipe would have appended to files that lack them.
    vocabulary: dict[str, int] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def is_text(stream: str) -> bool:
    """Whether a stream holds tokens, so that recipes append a vocabulary size."""
    return stream in ("text", "src_text", "text_prev", "text_ctc")


def is_synthesis(config: Mapping[str, Any], path: Path) -> bool:
    """Whether the task reads text and writes audio, so that text comes first."""
    folders = path.resolve().parts[-3:]
    return any(
        task in config or any(f.startswith(f"{task}_stats") for f in folders)
        for task in ("tts", "svs")
    )


def in_folder(folder: Path, config: Mapping[str, Any]) -> Streams:
    """The training streams of a stats folder, or of any folder of shape files."""
    if (folder / "train").is_dir():
        folder = folder / "train"
    versions: dict[str, dict[str | None, Path]] = {}
    for path in sorted(folder.iterdir()):
        if match := _SHAPE_FILE.fullmatch(path.name):
            versions.setdefault(match["stream"], {}).setdefault(match["tokens"], path)
    if not versions:
        raise BatchingError(
            f"{folder} holds no shape file, such as speech_shape. Name the folder "
            "that a recipe's stats stage wrote, or the files themselves."
        )

    if is_synthesis(config, folder):
        order: tuple[str, ...] = _SYNTHESIS
    else:
        order = _ENHANCEMENT if "speech_mix" in versions else _RECOGNITION
    names = [n for pattern in order for n in matching(versions, pattern)] or [*versions]

    streams = Streams([])
    for name in names:
        prefix = "src_" if name == "src_text" else ""
        path = _pick(versions[name], config.get(f"{prefix}token_type"))
        streams.files.append(str(path))
        tokens = config.get(f"{prefix}token_list")
        if is_text(name) and path == versions[name].get(None) and tokens:
            streams.vocabulary[name] = _count(tokens, f"{prefix}token_list")
    if others := [f"{name}_shape" for name in versions if name not in names]:
        streams.notes.append(
            f"Not counted, as recipes do not pass them: {', '.join(others)}."
        )
    return streams


def _pick(versions: Mapping[str | None, Path], token_type: str | None) -> Path:
    """The file that has a vocabulary size appended, if the recipe has written one."""
    if token_type in versions and token_type is not None:
        return versions[token_type]
    completed = [path for tokens, path in versions.items() if tokens]
    if len(completed) > 1:
        raise BatchingError(
            f"{completed[0].parent} holds {first_few([p.name for p in completed])}. "
            "Name the shape files that you train with, or set token_type in the config."
        )
    return completed[0] if completed else versions[None]


def _count(tokens: object, option: str) -> int:
    if isinstance(tokens, list):
        return len(tokens)
    if not Path(str(tokens)).is_file():
        raise BatchingError(
            f"The config's {option}, {tokens!r}, is no file. The vocabulary size is "
            "read from it: run this command in the recipe's folder."
        )
    return len(Path(str(tokens)).read_bytes().splitlines())
