"""Copy a data folder, less the utterances that are too short, too long or blank."""

import argparse
from pathlib import Path

from recipe_tools.tables import read_folder, write_folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path)
    parser.add_argument("target", type=Path)
    parser.add_argument("--fs", type=int, required=True)
    parser.add_argument("--shortest", type=float, required=True, help="seconds")
    parser.add_argument("--longest", type=float, required=True, help="seconds")
    args = parser.parse_args()

    tables = read_folder(args.source, "utt2num_samples")
    kept = [
        key
        for key, samples in tables["utt2num_samples"].items()
        if args.shortest <= int(samples) / args.fs <= args.longest
        and tables["text"][key]
    ]
    if not kept:
        raise SystemExit(
            f"{args.source} has no transcribed utterance of {args.shortest:g} to "
            f"{args.longest:g} s; see --min_wav_duration and --max_wav_duration"
        )
    write_folder(
        args.target,
        {name: {key: table[key] for key in kept} for name, table in tables.items()},
    )
    print(f"{args.target}: kept {len(kept)} of {len(tables['text'])} utterances")


if __name__ == "__main__":
    main()
