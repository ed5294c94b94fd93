"""Copy a data folder, with its audio in one format and at one sampling rate."""

import argparse
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import quote

import soundfile
import soxr

from recipe_tools.tables import read_folder, write_folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path)
    parser.add_argument("target", type=Path)
    parser.add_argument("--fs", type=int, required=True)
    parser.add_argument("--audio_format", required=True)
    parser.add_argument("--nj", type=int, default=1)
    args = parser.parse_args()

    if (args.source / "segments").exists():
        raise SystemExit(
            f"{args.source}/segments is not supported: give each utterance its own file"
        )
    tables = read_folder(args.source)
    sources = tables["wav.scp"]
    folder = args.target / "audio"
    folder.mkdir(parents=True, exist_ok=True)
    targets = {
        key: str(folder / f"{quote(key, safe='')}.{args.audio_format}")
        for key in sources
    }

    def convert(key: str) -> str:
        try:
            audio, rate = soundfile.read(sources[key])
        except soundfile.LibsndfileError as error:
            raise SystemExit(
                f"{args.source}/wav.scp: '{key}' must name an audio file. {error}"
            ) from None
        if rate != args.fs:
            audio = soxr.resample(audio, rate, args.fs)
        soundfile.write(targets[key], audio, args.fs)
        return str(len(audio))

    with ThreadPoolExecutor(args.nj) as pool:
        samples = dict(zip(sources, pool.map(convert, sources), strict=True))
    write_folder(args.target, tables | {"wav.scp": targets, "utt2num_samples": samples})


if __name__ == "__main__":
    main()
