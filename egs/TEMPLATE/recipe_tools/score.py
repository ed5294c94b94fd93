"""Word and character error rates of decoded sets.

Writes result.json into each set's folder, and RESULTS.md into the run's folder, with a
row for every set that has been scored there.
"""

import argparse
import json
from collections.abc import Callable, Sequence
from pathlib import Path

import editdistance

from recipe_tools.tables import read_tables

# As in ESPnet's scoring, the space between two words counts as a character.
UNITS: dict[str, Callable[[str], Sequence[str]]] = {
    "WER": str.split,
    "CER": lambda text: " ".join(text.split()),
}


def error_rates(reference: Path, hypothesis: Path) -> dict[str, float]:
    """Return each rate in percent: all edits over the length of all references."""
    said, heard = read_tables(reference, hypothesis)
    if not any(said.values()):
        raise SystemExit(f"{reference} holds no words to score against")
    result: dict[str, float] = {"utterances": len(said)}
    for name, split in UNITS.items():
        edits = sum(editdistance.eval(split(said[k]), split(heard[k])) for k in said)
        result[name] = 100 * edits / sum(len(split(text)) for text in said.values())
    return result


def summarise(run: Path) -> str:
    lines = ["| Decoding | Set | Utterances | WER % | CER % |", "|---|---|--:|--:|--:|"]
    for path in sorted(run.glob("*/*/result.json")):
        result = json.loads(path.read_text())
        lines.append(
            f"| {path.parts[-3]} | {path.parts[-2]} | {result['utterances']} "
            f"| {result['WER']:.1f} | {result['CER']:.1f} |"
        )
    return "\n".join(lines) + "\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("references", type=Path, help="holds <set>/text")
    parser.add_argument("decoded", type=Path, help="holds <set>/text")
    parser.add_argument("sets", nargs="+")
    args = parser.parse_args()

    for name in args.sets:
        folder = args.decoded / name
        rates = error_rates(args.references / name / "text", folder / "text")
        (folder / "result.json").write_text(json.dumps(rates) + "\n")
    run = args.decoded.parent
    (run / "RESULTS.md").write_text(summarise(run))


if __name__ == "__main__":
    main()
