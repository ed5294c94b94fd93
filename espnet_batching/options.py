"""Turn what users type, in YAML or in Python, into typed and frozen dataclasses."""

import dataclasses
import numbers
import os
from collections.abc import Mapping, Sequence
from decimal import Decimal, InvalidOperation
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

from typeguard import TypeCheckError, check_type

from espnet_batching.errors import BatchingError, did_you_mean

T = TypeVar("T")

LARGEST_NUMBER = 2**53
"""Costs are float64, which counts exactly up to here."""

_NOUNS = {
    int: "a whole number",
    float: "a number",
    bool: "true or false",
    str: "text",
    NoneType: "null",
}


def option(default: Any, help: str) -> Any:
    """A dataclass field with the text that documents it."""
    if isinstance(default, (dict, list)):
        return dataclasses.field(default_factory=default.copy, metadata={"help": help})
    return dataclasses.field(default=default, metadata={"help": help})


def parse(cls: type[T], mapping: object, where: str) -> T:
    """Build the dataclass `cls` from a user's mapping, which messages call `where`.

    `cls.ADVICE` may give a sentence for each name that users are apt to try in vain.
    """
    if isinstance(mapping, cls):
        return mapping
    if mapping is None:
        mapping = {}
    if not isinstance(mapping, Mapping):
        raise BatchingError(f"{where} must be {describe(cls)}, not {mapping!r}.")
    hints = _hints(cls)
    for name in mapping:
        if name not in hints:
            advice = getattr(cls, "ADVICE", {}).get(name) or did_you_mean(name, hints)
            raise BatchingError(
                f"{where} has no option {name!r}.{advice} "
                f"Valid options: {', '.join(hints)}."
            )
    for field in dataclasses.fields(cls):  # type: ignore[arg-type]
        required = field.default is field.default_factory is dataclasses.MISSING
        if required and field.name not in mapping:
            raise BatchingError(
                f"{where} lacks {field.name!r}: set it to"
                f" {describe(hints[field.name])}."
            )
    return cls(**{k: convert(v, hints[k], f"{where}.{k}") for k, v in mapping.items()})


def convert(value: Any, hint: Any, where: str) -> Any:
    """Return `value` as the type `hint`, or say what `where` must be.

    YAML reads `16e6` as text, so text counts as a number wherever one is wanted.

    >>> [convert(v, int, "batch_bins") for v in ("16e6", "16_000_000", 16e6)]
    [16000000, 16000000, 16000000]
    """
    choices = _choices(hint)
    # A value that already has one of the types is never reinterpreted as another.
    for choice in sorted(choices, key=lambda choice: type(value) is not choice):
        try:
            return _convert(value, choice, where)
        except TypeCheckError:
            continue
    words = [w for c in choices if get_origin(c) is Literal for w in get_args(c)]
    raise BatchingError(
        f"{where} must be {describe(hint)}, not {value!r}.{did_you_mean(value, words)}"
    )


def at_least(value: Any, lowest: int, where: str) -> int:
    """Return `value` as a whole number that is no smaller than `lowest`."""
    number: int = convert(value, int, where)
    if number < lowest:
        raise BatchingError(f"{where} must be at least {lowest}, not {value!r}.")
    return number


def describe(hint: Any) -> str:
    """A type in a user's words.

    >>> describe(int | None)
    'a whole number or null'
    """
    origin, args = get_origin(hint), get_args(hint)
    if origin in (Union, UnionType):
        return " or ".join(dict.fromkeys(map(describe, args)))
    if origin is Literal:
        return " or ".join(map(repr, args))
    if origin in (dict, Mapping):
        return f"a mapping from names to {describe(args[1])} each"
    if origin in (list, tuple, Sequence):
        return f"a list, each item {describe(args[0])}"
    if dataclasses.is_dataclass(hint):
        return f"a mapping with the keys {', '.join(_hints(hint))}"
    return _NOUNS.get(hint, str(hint))


def _hints(cls: Any) -> dict[str, Any]:
    hints = get_type_hints(cls)
    return {field.name: hints[field.name] for field in dataclasses.fields(cls)}


def _choices(hint: Any) -> tuple[Any, ...]:
    return get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)


def _convert(value: Any, hint: Any, where: str) -> Any:
    origin, args = get_origin(hint), get_args(hint)
    if hint in (int, float):
        return _number(value, hint, where)
    if hint is str and isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        if isinstance(hint, type) and dataclasses.is_dataclass(hint):
            return parse(hint, value, where)
        if origin in (dict, Mapping):
            return {
                str(k): convert(v, args[1], f"{where}.{k}") for k, v in value.items()
            }
    if getattr(value, "ndim", None) == 1:
        value = value.tolist()
    is_list = isinstance(value, Sequence) and not isinstance(value, (str, bytes))
    if origin in (list, tuple, Sequence):
        if not is_list:
            raise TypeCheckError("is not a list")
        items = [convert(v, args[0], f"{where}[{i}]") for i, v in enumerate(value)]
        value = items if origin is list else tuple(items)
    return check_type(value, hint)


def _number(value: Any, kind: type, where: str) -> Any:
    if isinstance(value, bool) or not isinstance(value, (str, numbers.Real)):
        raise TypeCheckError("is not a number")
    try:
        number = Decimal(str(value))
    except InvalidOperation:
        raise TypeCheckError("is not a number") from None
    if not number.is_finite():
        raise TypeCheckError("is not finite")
    if number.copy_abs() > LARGEST_NUMBER:
        raise BatchingError(f"{where} is {value!r}; the limit is {LARGEST_NUMBER:,}.")
    if kind is int and number != number.to_integral_value():
        raise TypeCheckError("is not whole")
    return kind(number)
