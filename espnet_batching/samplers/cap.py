"""The cap on one rank's batch, and how to tell a user about it."""

import math
from dataclasses import dataclass
from fractions import Fraction

from espnet_batching.errors import BatchingError
from espnet_batching.planning.cost import Cost
from espnet_batching.samplers.conf import CommonConf
from espnet_batching.samplers.pricing import length_only, stream_index
from espnet_batching.shapes import ShapeTable

_SHORTEST_MEAN_SECONDS = 0.25


@dataclass(frozen=True)
class Cap:
    """The user set `option` to `value`, for `shared_by` ranks together.

    One of the option's units is `scale` units of `cost`.
    """

    option: str
    value: float
    cost: Cost
    unit: str
    shared_by: int
    world_size: int
    scale: Fraction = Fraction(1)

    def __post_init__(self) -> None:
        if self.per_rank < 1:
            raise BatchingError(
                f"{self.option} is {self.value:,}, which leaves nothing for each of "
                f"{self.shared_by} ranks. Raise it."
            )

    @property
    def per_rank(self) -> int:
        return int(Fraction(str(self.value)) * self.scale) // self.shared_by

    def value_for(self, cost: float) -> str:
        """The least value of the option under which a batch may cost this much."""
        value = math.ceil(cost) * self.shared_by / self.scale
        return (
            f"{int(value):,}"
            if value.denominator == 1
            else f"{math.ceil(value * 100) / 100:,}"
        )

    def __str__(self) -> str:
        notes = [] if self.scale == 1 else [f"{self.option} {self.value:,g}"]
        text = f"{self.per_rank:,} {self.unit}"
        if self.world_size > 1:
            text += " per rank"
            total = self.per_rank * self.world_size
            total = int(self.value) if self.shared_by > 1 and self.scale == 1 else total
            notes.append(f"{total:,} in all on {self.world_size} ranks")
        return f"{text} ({'; '.join(notes)})" if notes else text


def seconds_cap(
    table: ShapeTable, conf: CommonConf, shared_by: int, world_size: int
) -> Cap:
    """The cap of `max_seconds`. Fractions keep 0.3 s at 0.01 s exactly 30 frames."""
    assert conf.max_seconds is not None
    speech = stream_index(table, "speech", "batch_conf.max_seconds")
    if conf.sample_rate is not None:
        unit, scale = "samples", Fraction(str(conf.sample_rate))
    else:
        unit, scale = "frames", 1 / Fraction(str(conf.frame_shift))
    _check_unit(table, speech, conf, float(scale))
    return Cap(
        "batch_conf.max_seconds",
        conf.max_seconds,
        length_only(table, speech),
        unit,
        shared_by,
        world_size,
        scale,
    )


def _check_unit(table: ShapeTable, stream: int, conf: CommonConf, rate: float) -> None:
    """Frames taken for samples would make batches a hundred times too large.

    Waveforms may have channels and frames may be tokens, so a shape alone cannot tell.
    """
    assert conf.max_seconds is not None
    seconds = table.lengths[stream].mean() / rate
    has_features = table.widths[stream].min() > 1
    if conf.sample_rate and has_features and seconds < _SHORTEST_MEAN_SECONDS:
        given, unit, other = "sample_rate", "frames", "frame_shift"
    elif conf.frame_shift and not has_features and seconds > conf.max_seconds:
        given, unit, other = "frame_shift", "samples", "sample_rate"
    else:
        return
    raise BatchingError(
        f"With batch_conf.{given} {getattr(conf, given):g}, the utterances of "
        f"{table.paths[stream]} would last {seconds:,.3f} s on average. If that file "
        f"counts {unit}, give {other} in its place."
    )
