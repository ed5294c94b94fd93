"""Kaldi's data folders: files of ``key value`` lines that share their keys."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

Table = dict[str, str]


def read_table(path: Path) -> Table:
    table: Table = {}
    with path.open(encoding="utf-8-sig") as lines:
        for number, line in enumerate(lines, 1):
            if not line.strip():
                continue
            key, *value = line.strip().split(maxsplit=1)
            if key in table:
                raise SystemExit(f"{path}:{number}: the key '{key}' comes twice")
            table[key] = "".join(value)
    return table


def write_table(path: Path, table: Mapping[str, object]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    lines = (f"{key} {table[key]}\n" for key in sorted(table))
    path.write_text("".join(lines), encoding="utf-8")


def read_tables(*paths: Path) -> list[Table]:
    """Read files that must list the same utterances."""
    tables = [read_table(path) for path in paths]
    if not tables[0]:
        raise SystemExit(f"{paths[0]} lists no utterance")
    for path, table in zip(paths, tables, strict=True):
        if odd := sorted(table.keys() ^ tables[0].keys()):
            raise SystemExit(
                f"{paths[0]} and {path} must list the same utterances, but {len(odd)} "
                f"are in only one of them, such as '{odd[0]}'"
            )
    return tables


def read_folder(folder: Path, *more: str) -> dict[str, Table]:
    """Read wav.scp, text, utt2spk and the files named in ``more``."""
    names = ("wav.scp", "text", "utt2spk", *more)
    return dict(zip(names, read_tables(*(folder / n for n in names)), strict=True))


def write_folder(folder: Path, tables: Mapping[str, Table]) -> None:
    """Write each table under its name, and spk2utt to match utt2spk."""
    for name, table in tables.items():
        write_table(folder / name, table)
    spoken = defaultdict(list)
    for key, speaker in sorted(tables["utt2spk"].items()):
        spoken[speaker].append(key)
    write_table(folder / "spk2utt", {s: " ".join(keys) for s, keys in spoken.items()})
