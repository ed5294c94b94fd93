"""Write AN4's train, dev and test sets. No speaker is in two of them."""

import argparse
from pathlib import Path

from recipe_tools.sphinx import read_part, write_set


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("data", type=Path)
    args = parser.parse_args()

    training = read_part(args.corpus, "an4_train", ".wav")
    # A name starts with f or m, so an even stride keeps the share of women and men.
    held_out = sorted({utterance.speaker for utterance in training})[6::12]
    write_set(args.data / "train", (u for u in training if u.speaker not in held_out))
    write_set(args.data / "dev", (u for u in training if u.speaker in held_out))
    write_set(args.data / "test", read_part(args.corpus, "an4_test", ".wav"))


if __name__ == "__main__":
    main()
