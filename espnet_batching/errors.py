"""The error that a user's mistake raises, and the phrases that messages share."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches


class BatchingError(ValueError):
    """A file or an option is wrong. The message names it and the way out."""


def first_few(names: Sequence[str], total: int | None = None, most: int = 5) -> str:
    """Quote the first names and count the rest.

    >>> first_few(["a", "b", "c"], most=2)
    "'a', 'b' and 1 more"
    """
    shown = names[:most]
    rest = (len(names) if total is None else total) - len(shown)
    return ", ".join(map(repr, shown)) + (f" and {rest:,} more" if rest > 0 else "")


def did_you_mean(word: object, valid: Iterable[str]) -> str:
    """A sentence that suggests the nearest valid word, or nothing.

    >>> did_you_mean("oversise", ["max_repeat", "oversize"])
    " Did you mean 'oversize'?"
    """
    near = get_close_matches(str(word), list(valid), n=1)
    return f" Did you mean {near[0]!r}?" if near else ""
