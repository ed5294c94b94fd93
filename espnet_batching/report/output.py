"""A comparison or a migration as text for people, and as JSON for scripts."""

import dataclasses
import json
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

import yaml
from rich import box
from rich.console import Console
from rich.table import Column, Table

from espnet_batching.report import wording
from espnet_batching.report.comparison import Comparison
from espnet_batching.report.migration import Migration
from espnet_batching.report.scores import Score
from espnet_batching.report.training import Training

_WIDTH = 88


def print_report(comparison: Comparison) -> None:
    training, scores = comparison.training, comparison.scores
    rows = wording.table_rows(scores, training.world_size, "cap")
    _print_table(training, [score.batch_type for score in scores], rows)
    _print_prose(wording.verdict(*scores))
    for score in scores:
        print(f"\n{wording.worst_title(score)}:")
        for batch in score.worst:
            print(f"  {wording.worst_line(batch, comparison.cap)}")
    _print_notes(training.notes)


def print_migration(migration: Migration) -> None:
    training, before = migration.training, migration.before
    variants = {"same peak": migration.same_peak, "same steps": migration.same_steps}
    scores = [before, *(variant.score for variant in variants.values())]
    rows = wording.table_rows(scores, training.world_size, f"{before.batch_type}'s")
    _print_table(training, [before.batch_type, *variants], rows)
    print("Set the lines of one variant in your config, which has not been changed.")
    for name, variant in variants.items():
        print(
            f"\n# {name}: {wording.difference(before.figures, variant.score.figures)}"
        )
        print(yaml.safe_dump(variant.changes, sort_keys=False), end="")
    _print_notes(training.notes)


def print_report_json(comparison: Comparison) -> None:
    _print_json(
        comparison.training,
        cap=comparison.cap,
        before=_as_json(comparison.before),
        budget=_as_json(comparison.after),
        verdict=wording.verdict(*comparison.scores),
    )


def print_migration_json(migration: Migration) -> None:
    variants = {"same_peak": migration.same_peak, "same_steps": migration.same_steps}
    _print_json(
        migration.training,
        before=_as_json(migration.before),
        **{k: {"changes": v.changes, **_as_json(v.score)} for k, v in variants.items()},
    )


def _print_table(
    training: Training, names: Sequence[str], rows: Iterable[wording.Row]
) -> None:
    print(wording.heading(training), *wording.stream_lines(training), sep="\n  ")
    columns = [Column(name, justify="right", no_wrap=True) for name in names]
    table = Table(
        Column(no_wrap=True), *columns, Column(style="dim"), box=box.SIMPLE_HEAD
    )
    for row in rows:
        table.add_row(row.name, *row.values, row.meaning)
    console = Console(markup=False, highlight=False)
    if not console.is_terminal:
        console.width = 2 * _WIDTH
    unlimited = console.options.update_width(4 * _WIDTH)
    if console.measure(table, options=unlimited).maximum > console.width:
        table.columns.pop()  # The meanings would wrap, and drown the figures.
    console.print(table)


def _print_prose(text: str, prefix: str = "") -> None:
    """Paths and options stay in one piece, so that they can be copied."""
    print(
        textwrap.fill(
            prefix + text, _WIDTH, break_long_words=False, break_on_hyphens=False
        )
    )


def _print_notes(notes: Sequence[str]) -> None:
    if notes:
        print()
    for note in notes:
        _print_prose(note, "Note: ")


def _as_json(score: Score) -> dict[str, Any]:
    figures = dataclasses.asdict(score.figures)
    # On many ranks this counts only those that were measured.
    del figures["utterances"]
    return {
        "batch_type": score.batch_type,
        **score.options,
        **figures,
        "left_out": score.left_out,
        "worst_batches": list(map(dataclasses.asdict, score.worst)),
    }


def _print_json(training: Training, **findings: Any) -> None:
    document = {
        "utterances": len(training.table),
        "shape_files": training.table.paths,
        "streams": training.table.streams,
        "world_size": training.world_size,
        "batch_type": training.batch_type,
        **findings,
        "notes": training.notes,
    }
    print(json.dumps(document, indent=2))
