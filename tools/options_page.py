"""Rewrites the tables of docs/options.md from the dataclasses that define the options.

Run it as ``python -m tools.options_page``.
"""

import dataclasses
import json
import re
from pathlib import Path
from pydoc import locate
from typing import Any, get_type_hints

from espnet_batching.options import describe

PAGE = Path(__file__).parent.parent / "docs" / "options.md"
_TABLE = re.compile(r"(<!-- options: (\S+) -->\n)(?:\|.*\n)*")


def rewritten(page: str) -> str:
    """The page with a current table after each ``<!-- options: class -->`` line."""
    return _TABLE.sub(lambda m: m[1] + _table(locate(f"espnet_batching.{m[2]}")), page)


def _table(cls: Any) -> str:
    rows = ["| Option | Default | Type | Meaning |\n", "|---|---|---|---|\n"]
    hints = get_type_hints(cls)
    for field in dataclasses.fields(cls):
        if field.name in cls.__annotations__:
            kind = describe(hints[field.name]).removesuffix(" or null")
            kind = re.sub("^a mapping with .*", "a mapping, see below", kind)
            cells = f"`{field.name}`", _default(field), kind, field.metadata["help"]
            rows.append(f"| {' | '.join(cells)} |\n")
    return "".join(rows)


def _default(field: dataclasses.Field[Any]) -> str:
    if field.default is field.default_factory is dataclasses.MISSING:
        return "required"
    if field.default in (None, dataclasses.MISSING):
        return "unset"
    return f"`{json.dumps(field.default)}`".replace('"', "")


if __name__ == "__main__":
    PAGE.write_text(rewritten(PAGE.read_text(encoding="utf-8")), encoding="utf-8")
