"""The options of `batch_conf`: their types, their help, and what they may be."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, ClassVar, Literal

from espnet_batching.errors import BatchingError
from espnet_batching.options import option
from espnet_batching.planning.boundaries import MAX_BUCKETS


def _require(holds: bool, name: str, rule: str, value: object) -> None:
    if not holds:
        raise BatchingError(f"batch_conf.{name} must be {rule}, not {value!r}.")


def _not_negative(name: str, values: Mapping[str, float]) -> None:
    for key, value in values.items():
        _require(value >= 0, f"{name}.{key}", "0 or more", value)


@dataclass(frozen=True)
class CostConf:
    linear: dict[str, float] = option(
        {},
        "Cost of one step of a stream. By default, the product of its other"
        " dimensions.",
    )
    quadratic: dict[str, float] = option(
        {}, "Weight of the square of a stream's length."
    )
    product: dict[str, float] = option(
        {}, "Weight of the product of two lengths, named like `speech*text`."
    )
    per_item: float = option(0.0, "Cost of each utterance, whatever its lengths.")

    def __post_init__(self) -> None:
        for name in ("linear", "quadratic", "product"):
            _not_negative(f"cost.{name}", getattr(self, name))
        _not_negative("cost", {"per_item": self.per_item})
        for name in self.product:
            _require(
                name.count("*") == 1, "cost.product", "keyed like 'speech*text'", name
            )


@dataclass(frozen=True)
class WeightsConf:
    utt2group: str | None = option(
        None,
        "File of `key group` lines. By default, `utt2group` beside the first data"
        " file.",
    )
    shares: dict[str, float] | None = option(
        None, "Each group's share of an epoch's utterances. They need not sum to 1."
    )
    temperature: float | None = option(
        None,
        "Shares in proportion to size^(1/temperature): 1 is natural, more is flatter.",
    )
    max_utterances: int | None = option(
        None, "Most utterances in an epoch. By default, as many as the corpus has."
    )

    def __post_init__(self) -> None:
        if self.shares is not None and self.temperature is not None:
            raise BatchingError(
                "batch_conf.weights has both shares and temperature. Keep one."
            )
        if self.shares is self.temperature is self.max_utterances is None:
            raise BatchingError(
                "batch_conf.weights needs shares, temperature or max_utterances."
            )
        _not_negative("weights.shares", self.shares or {})
        for name in ("temperature", "max_utterances"):
            value = getattr(self, name)
            _require(value is None or value > 0, f"weights.{name}", "above 0", value)


@dataclass(frozen=True)
class CommonConf:
    ADVICE: ClassVar[dict[str, str]] = {
        "max_duration": " Lhotse's max_duration is max_seconds here.",
        **dict.fromkeys(("cost", "max_memory"), " It belongs to batch_type budget."),
        **dict.fromkeys(
            ("boundaries", "max_batch_combined_size"),
            " It belongs to batch_type bucket.",
        ),
        **dict.fromkeys(
            ("batch_bins", "batch_size", "min_batch_size", "max_batch_size"),
            " It belongs at the top level of the config.",
        ),
    }

    max_repeat: float | None = option(
        None,
        "Highest share of an utterance's batch-mates that it meets again in the next "
        "epoch. Unset, it is 0.1, or as low as 10% more steps can make it.",
    )
    oversize: Literal["error", "keep", "drop"] = option(
        "error",
        "What to do with an utterance over the cap: stop, give it a batch of its "
        "own, or leave it out. The last two log its key.",
    )
    per_gpu: bool = option(
        False, "The budget and the batch sizes are per rank, not global."
    )
    max_seconds: float | None = option(
        None,
        "The cap in padded seconds of the `speech` stream, in place of the usual"
        " number.",
    )
    sample_rate: float | None = option(None, "For `max_seconds`: samples per second.")
    frame_shift: float | None = option(
        None, "For `max_seconds` on features: seconds per frame."
    )
    min_length: dict[str, int] = option(
        {}, "Leave out utterances shorter than this, by stream."
    )
    max_length: dict[str, int] = option(
        {}, "Leave out utterances longer than this, by stream."
    )
    weights: WeightsConf | None = option(
        None, "Sample groups of utterances up or down."
    )

    def __post_init__(self) -> None:
        share = self.max_repeat
        _require(
            share is None or 0 <= share <= 1, "max_repeat", "a share from 0 to 1", share
        )
        _not_negative("min_length", self.min_length)
        _not_negative("max_length", self.max_length)
        for name in ("max_seconds", "sample_rate", "frame_shift"):
            value = getattr(self, name)
            _require(value is None or value > 0, name, "above 0", value)
        shift = self.frame_shift
        _require(
            shift is None or shift < 1, "frame_shift", "in seconds, such as 0.01", shift
        )
        rates = (self.sample_rate is not None) + (shift is not None)
        if rates != (self.max_seconds is not None):
            raise BatchingError(
                "batch_conf.max_seconds goes with exactly one of sample_rate"
                " (waveforms) and frame_shift (features), but max_seconds is"
                f" {self.max_seconds}, sample_rate is {self.sample_rate} and"
                f" frame_shift is {shift}."
            )


@dataclass(frozen=True)
class BudgetConf(CommonConf):
    cost: CostConf | None = option(
        None, "Terms that make the cost follow the model's memory."
    )
    max_memory: str | float | None = option(
        None, "Memory per device, such as `30GiB` or `90%`, in place of `batch_bins`."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.cost is not None and self.max_seconds is not None:
            raise BatchingError("batch_conf has both cost and max_seconds. Keep one.")


@dataclass(frozen=True)
class BucketConf(CommonConf):
    boundaries: tuple[int, ...] | int | None = option(
        None,
        "Rising first-stream lengths at which a new bucket begins, or a number of"
        " buckets to place so as to pad least. Unset, the number follows from"
        " `max_repeat`.",
    )
    max_batch_combined_size: int | None = option(
        None,
        "A batch whose size times longest length is above this is halved until it "
        "fits. Unset or negative, there is no cap.",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        edges, cap = self.boundaries, self.max_batch_combined_size
        if isinstance(edges, int):
            _require(
                0 < edges <= MAX_BUCKETS,
                "boundaries",
                f"1 to {MAX_BUCKETS} buckets",
                edges,
            )
        elif edges is not None:
            rising = all(a < b for a, b in pairwise((-1, *edges)))
            _require(rising, "boundaries", "a rising list of lengths", list(edges))
        if edges is not None and self.max_repeat is not None:
            raise BatchingError(
                "batch_conf has both boundaries and max_repeat, which only chooses the "
                "number of buckets. Keep one."
            )
        _require(
            cap != 0, "max_batch_combined_size", "above 0, or negative for no cap", cap
        )
        if self.max_seconds is not None and cap is not None and cap > 0:
            raise BatchingError(
                "batch_conf has both max_batch_combined_size and max_seconds. Keep one."
            )


_TRAINING_ONLY = ("max_repeat", "min_length", "max_length", "weights")
_CAPS = ("max_seconds", "max_memory", "max_batch_combined_size", "cost")


def for_validation(
    conf: Mapping[str, Any], valid_conf: Mapping[str, Any]
) -> dict[str, Any]:
    """Validation picks the best model, so it inherits nothing that changes its data."""
    inherited = {
        name: value for name, value in conf.items() if name not in _TRAINING_ONLY
    }
    if inherited.get("oversize") == "drop":
        inherited["oversize"] = "keep"
    if "max_seconds" in valid_conf:
        replaced = (
            _CAPS if valid_conf["max_seconds"] else ("sample_rate", "frame_shift")
        )
        inherited = {
            name: value for name, value in inherited.items() if name not in replaced
        }
    return {**inherited, **valid_conf}
