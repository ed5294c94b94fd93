"""The words and the table that the terminal, the page and the JSON share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from espnet_batching.planning.measures import Figures
from espnet_batching.report.scores import Score, WorstBatch
from espnet_batching.report.training import Training

# A smaller change in a share is within what another seed would give.
_NOTICEABLE = 0.01


@dataclass(frozen=True)
class Row:
    name: str
    values: list[str]
    meaning: str


def table_rows(scores: Sequence[Score], world_size: int, peak_of: str) -> list[Row]:
    """One row for each measure, with a value for each score."""

    def row(name: str, value: Callable[[Score], str], meaning: str) -> Row:
        return Row(name, [value(score) for score in scores], meaning)

    def share(name: str, meaning: str) -> Row:
        return row(name, lambda s: f"{getattr(s.figures, name):.1%}", meaning)

    def option(name: str) -> Row:
        values = [score.options.get(name, "-") for score in scores]
        return Row(
            name, [f"{v:,}" if isinstance(v, int) else str(v) for v in values], ""
        )

    each = "on one GPU" if world_size > 1 else "utterances"
    return [
        *map(option, dict.fromkeys(name for score in scores for name in score.options)),
        row("steps", lambda s: f"{s.figures.steps:,}", "in an epoch"),
        row(
            "batch sizes",
            lambda s: f"{s.figures.min_size:,}-{s.figures.max_size:,}",
            each,
        ),
        row("mean size", lambda s: f"{s.figures.mean_size:,.1f}", each),
        share("peak", f"costliest batch / {peak_of}"),
        share("padding", "of the padded batches"),
        share("useful", "data / (steps x costliest batch)"),
        share("repeat", "batch-mates met again next epoch"),
        row("left out", lambda s: f"{s.left_out:,}", "utterances, in an epoch"),
        row(
            "rank balance",
            lambda s: f"{s.figures.balance:.3f}",
            "costliest GPU / mean GPU",
        ),
    ]


def heading(training: Training) -> str:
    ranks = training.world_size
    where = f"{ranks} devices" if ranks > 1 else "one device"
    return f"{len(training.table):,} utterances on {where}"


def stream_lines(training: Training) -> list[str]:
    """Each stream's name, its cost per step and its file."""
    table = training.table
    return [
        f"{name}{f' (x {width:,})' if width > 1 else ''}: {path}"
        for name, width, path in zip(
            table.streams, table.widths.max(axis=1), table.paths, strict=True
        )
    ]


def verdict(before: Score, after: Score) -> str:
    """One sentence on what switching gains."""
    old, new = before.figures, after.figures
    useful = f"from {old.useful:.1%} to {new.useful:.1%}"
    repeat = f"{new.repeat:.0%} of batch-mates repeat, not {old.repeat:.0%}"
    fresher = new.repeat < old.repeat - 5 * _NOTICEABLE
    switching = f"Switching from {before.batch_type} to budget"
    if new.useful - old.useful >= _NOTICEABLE:
        gain = f"{switching} gives {difference(old, new)}: useful rises {useful}"
        return f"{gain}, and {repeat}." if fresher else f"{gain}."
    if old.useful - new.useful >= _NOTICEABLE:
        outcome = f"a net loss (useful falls {useful})"
    else:
        outcome = f"which gains nothing (useful goes {useful})"
    trade = f"{switching} gives {difference(old, new)}, {outcome}"
    hard = "" if (new.peak or 0) > 1 else "the cap is hard and "
    return f"{trade}, but {hard}{repeat}." if fresher else f"{trade}."


def difference(old: Figures, new: Figures) -> str:
    """Steps and peak, as in '22% fewer steps and the same peak'."""
    steps, peak = new.steps / old.steps - 1, new.costliest / old.costliest - 1
    if abs(steps) < _NOTICEABLE:
        first = "the same number of steps"
    else:
        first = f"{abs(steps):.0%} {'more' if steps > 0 else 'fewer'} steps"
    if abs(peak) < _NOTICEABLE:
        return f"{first} and the same peak"
    direction = "higher" if peak > 0 else "lower"
    return f"{first} and a peak that is {abs(peak):.0%} {direction}"


def worst_title(score: Score) -> str:
    which = "tightest" if score.batch_type == "budget" else "costliest"
    return (
        f"The {which} batches of {score.batch_type}, and the utterances that force them"
    )


def worst_line(batch: WorstBatch, cap: float) -> str:
    lengths: dict[str, list[str]] = {}
    for longest in batch.longest:
        lengths.setdefault(longest.key, []).append(
            f"{longest.stream} {longest.length:,}"
        )
    named = ", ".join(f"{key!r} ({', '.join(sizes)})" for key, sizes in lengths.items())
    return f"{batch.cost / cap:.0%} of the cap, size {batch.size:,}: {named}"
