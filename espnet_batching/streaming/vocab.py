"""Symbols to ids and back, in named spaces."""

import os
import struct
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np

from espnet_batching.errors import BatchingError, did_you_mean, first_few
from espnet_batching.options import at_least

PAD, UNK = "<pad>", "<unk>"
_REMEMBERED_UNKNOWNS = 10_000


class _Space:
    """Keeps each id as its four bytes, so that encoding is one lookup and one join."""

    def __init__(
        self, symbols: list[Any], pad_id: int | None, unk_id: int | None
    ) -> None:
        self.symbols, self.pad_id, self.unk_id = symbols, pad_id, unk_id
        self._forget_unknowns()

    def encode(self, tokens: Sequence[Any]) -> np.ndarray:
        if len(self._codes) > 2 * len(self.symbols) + _REMEMBERED_UNKNOWNS:
            self._forget_unknowns()
        if len(tokens) > 1:
            codes = itemgetter(*tokens)(self._codes)
        else:
            codes = [self._codes[token] for token in tokens]
        return np.frombuffer(bytearray().join(codes), np.int32)

    def _forget_unknowns(self) -> None:
        # A defaultdict is the one mapping with a fallback that is as fast as a dict,
        # but it keeps every key that it was asked for.
        unknown = (
            None if self.unk_id is None else partial(struct.pack, "i", self.unk_id)
        )
        codes = map(struct.Struct("i").pack, range(len(self.symbols)))
        self._codes = defaultdict(unknown, zip(self.symbols, codes, strict=True))


class Vocab:
    """Named spaces of symbols. `DataLoader` uses "tokens" and "label".

    A symbol that its space lacks gets the space's unknown id. Where there is none,
    as for labels, it is an error.

    >>> vocab = Vocab.from_instances([{"tokens": ["a", "b", "b"], "label": "yes"}])
    >>> vocab.encode(["b", "a", "z"]), vocab.encode(["yes"], name="label")
    ([2, 3, 1], [0])
    >>> vocab.decode([2, 3, 1, 0])
    ['b', 'a', '<unk>', '<pad>']
    """

    def __init__(self) -> None:
        self._spaces: dict[str, _Space] = {}

    @classmethod
    def from_instances(
        cls,
        instances: Iterable[Mapping[str, Any]],
        *,
        token_fields: Sequence[str] = ("tokens",),
        label_fields: Sequence[str] = ("label",),
        min_count: int = 1,
        max_size: int | None = None,
    ) -> "Vocab":
        """Build a space for each field, in one pass over the data.

        Tokens follow `<pad>` and `<unk>`, the most frequent first, up to `max_size`
        in all. Labels are sorted. No id depends on the order of the instances.
        """
        min_count = at_least(min_count, 1, "min_count")
        size = None if max_size is None else at_least(max_size, 2, "max_size")
        counts: dict[str, Counter[Any]] = {
            name: Counter() for name in (*token_fields, *label_fields)
        }
        for i, instance in enumerate(instances):
            for name, count in counts.items():
                try:
                    value = instance[name]
                    count.update(
                        as_tokens(value) if name in token_fields else iter([value])
                    )
                except (KeyError, TypeError):
                    kind = "a list of tokens" if name in token_fields else "one label"
                    raise BatchingError(
                        f"Instance {i} needs {kind} under {name!r}: {instance!r:.200}"
                    ) from None
        vocab = cls()
        for name in token_fields:
            count = counts[name]
            kept = [t for t in count if count[t] >= min_count and t not in (PAD, UNK)]
            ranked = sorted(_sorted(kept), key=count.__getitem__, reverse=True)
            vocab.add(name, [PAD, UNK, *ranked][:size], pad=PAD, unk=UNK)
        for name in label_fields:
            vocab.add(name, _sorted(counts[name]))
        return vocab

    @classmethod
    def from_file(
        cls,
        path: str | os.PathLike[str],
        name: str = "tokens",
        *,
        pad: str | None = "<blank>",
        unk: str | None = UNK,
    ) -> "Vocab":
        """Read one space from an ESPnet `tokens.txt`: a token a line, in id order."""
        try:
            lines = Path(path).read_text("utf-8-sig").split("\n")
        except (OSError, UnicodeDecodeError) as error:
            raise BatchingError(f"Cannot read the token list {path}: {error}") from None
        # A token may itself be white space, and ESPnet keeps a line's first character.
        tokens = [line.rstrip() or line[0] for line in lines if line]
        try:
            return cls().add(name, tokens, pad=pad, unk=unk)
        except BatchingError as error:
            raise BatchingError(f"{path}: {error}") from None

    def add(
        self,
        name: str,
        symbols: Iterable[Hashable],
        *,
        pad: Hashable = None,
        unk: Hashable = None,
    ) -> "Vocab":
        """Add a space, numbered from 0. `pad` and `unk` name two of its symbols."""
        if name in self._spaces:
            raise BatchingError(f"The space {name!r} exists. Choose another name.")
        listed = list(symbols)
        ids: dict[Any, int] = {}
        for i, symbol in enumerate(listed):
            if ids.setdefault(symbol, i) != i:
                raise BatchingError(
                    f"{symbol!r} is entry {ids[symbol] + 1} and entry {i + 1} of the "
                    f"space {name!r}. List each symbol once."
                )
        for option, symbol in (("pad", pad), ("unk", unk)):
            if symbol is not None and symbol not in ids:
                raise BatchingError(
                    f"{option} is {symbol!r}, which the space {name!r} lacks. "
                    f"Set {option} to one of its symbols, or to None."
                )
        pad_id, unk_id = (None if s is None else ids[s] for s in (pad, unk))
        self._spaces[name] = _Space(listed, pad_id, unk_id)
        return self

    def encode(self, tokens: Iterable[Hashable], name: str = "tokens") -> list[int]:
        return self.encode_array(list(as_tokens(tokens)), name).tolist()

    def encode_array(self, tokens: Sequence[Any], name: str = "tokens") -> np.ndarray:
        """Like `encode`, with an int32 array as the result."""
        space = self._space(name)
        try:
            return space.encode(tokens)
        except KeyError as error:
            raise BatchingError(
                f"{error.args[0]!r} is not in the space {name!r}, which has no unknown "
                f"id. It holds {first_few(space.symbols)}."
            ) from None
        except TypeError as error:
            raise BatchingError(
                f"The space {name!r} takes symbols such as text or numbers ({error})."
            ) from None

    def decode(self, ids: Any, name: str = "tokens") -> list[Any]:
        """The symbols for a list, an array or a tensor of ids."""
        symbols = self._space(name).symbols
        listed = ids.tolist() if hasattr(ids, "tolist") else list(ids)
        for i in listed:
            if not isinstance(i, (int, np.integer)) or not 0 <= i < len(symbols):
                raise BatchingError(
                    f"{i!r:.80} is no id of the space {name!r}, whose ids run from 0 "
                    f"to {len(symbols) - 1}."
                )
        return [symbols[i] for i in listed]

    def size(self, name: str = "tokens") -> int:
        return len(self._space(name).symbols)

    def pad_id(self, name: str = "tokens") -> int | None:
        return self._space(name).pad_id

    def unk_id(self, name: str = "tokens") -> int | None:
        return self._space(name).unk_id

    def _space(self, name: str) -> _Space:
        if name not in self._spaces:
            raise BatchingError(
                f"The vocabulary has no space {name!r}."
                f"{did_you_mean(name, self._spaces)} It has {list(self._spaces)}; "
                "Vocab.add makes another."
            )
        return self._spaces[name]


def as_tokens(tokens: Any) -> Iterable[Any]:
    """Refuse a bare string, which would pass for a list of its characters."""
    if isinstance(tokens, (str, bytes)) or not isinstance(tokens, Iterable):
        raise BatchingError(
            f"Expected a list of symbols, not {tokens!r:.80}. Split text into tokens, "
            "and put a single symbol in a list."
        )
    # A tensor's elements hash by identity, so none of them would ever be found.
    return tokens.tolist() if hasattr(tokens, "tolist") else tokens


def _sorted(symbols: Iterable[Any]) -> list[Any]:
    return sorted(symbols, key=lambda symbol: (type(symbol).__name__, symbol))
