"""Keeps a calibration in a JSON file, with what it depends on."""

import dataclasses
import json
import os
import uuid
import zlib
from collections.abc import Mapping
from itertools import combinations
from pathlib import Path
from typing import Any

from espnet_batching.errors import BatchingError
from espnet_batching.memory.calibration import Calibration, cost_conf
from espnet_batching.planning.cost import Cost

FORMAT_VERSION = 1


def checksum(value: object) -> str:
    """A short digest of plain data, whatever the order of its keys."""
    return f"{zlib.crc32(json.dumps(value, sort_keys=True, default=str).encode()):08x}"


def write(path: Path, calibration: Calibration, depends_on: Mapping[str, Any]) -> None:
    """Readers see the old file or the new one, also after a crash."""
    result = {
        **dataclasses.asdict(calibration),
        "cost": cost_conf(calibration.cost, calibration.streams),
    }
    document = {
        "format_version": FORMAT_VERSION,
        "depends_on": depends_on,
        "result": result,
        "result_checksum": checksum(result),
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex}")
    try:
        with draft.open("w", encoding="utf-8") as file:
            print(json.dumps(document, indent=2), file=file, flush=True)
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def parse(content: bytes, path: Path) -> tuple[Calibration, dict[str, Any]]:
    """The calibration in a file's content, and what it depends on."""
    try:
        document = json.loads(content)
        version = document["format_version"]
        if version == FORMAT_VERSION:
            if checksum(document["result"]) != document["result_checksum"]:
                raise ValueError("the result does not match its checksum")
            return _calibration(**document["result"]), dict(document["depends_on"])
    except (ValueError, KeyError, TypeError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise BatchingError(
            f"{path} is damaged: {cause}. Restore it to get the same batches as "
            "before, or delete it to measure again."
        ) from error
    raise BatchingError(
        f"{path} has format version {version!r}, but this espnet_batching reads "
        f"{FORMAT_VERSION}. Upgrade it, or delete the file to measure again."
    )


def _calibration(streams: list[str], cost: dict[str, Any], **rest: Any) -> Calibration:
    terms = Cost(
        tuple(cost["linear"][name] for name in streams),
        tuple(cost["quadratic"][name] for name in streams),
        tuple(
            (i, j, cost["product"][f"{streams[i]}*{streams[j]}"])
            for i, j in combinations(range(len(streams)), 2)
        ),
        cost["per_item"],
    )
    return Calibration(tuple(streams), terms, **rest)
