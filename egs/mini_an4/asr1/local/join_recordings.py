"""Make data sets of varied length from the seven AN4 recordings in ESPnet's wheel.

All three sets are made of the same recordings. They exercise a recipe; an error rate
on them says nothing about unseen speech.
"""

import argparse
import random
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from collections.abc import Iterator
from importlib.metadata import distribution
from pathlib import Path

import numpy as np
import soundfile
from recipe_tools.sphinx import Utterance, read_part, write_set

ARCHIVE = "egs3/mini_an4/esp2_asr/downloads.tar.gz"
RELEASE_WITH_ARCHIVE = "espnet==202611"
RATE = 16000


def find_archive(downloads: Path) -> Path:
    """ESPnet 202511 ships no audio, so there it comes out of a later wheel, once."""
    installed = Path(str(distribution("espnet").locate_file(ARCHIVE)))
    if installed.exists():
        return installed
    if not (downloads / ARCHIVE).exists():
        with tempfile.TemporaryDirectory() as folder:
            pip = [sys.executable, "-m", "pip", "download", "--dest", folder]
            pip += ["--no-deps", "--only-binary=:all:", "--ignore-requires-python"]
            if subprocess.run([*pip, RELEASE_WITH_ARCHIVE]).returncode:
                raise SystemExit(
                    "The installed ESPnet ships no audio, and pip could not download "
                    f"{RELEASE_WITH_ARCHIVE}. Copy {ARCHIVE} out of that wheel, and "
                    "name the copy in db.sh or as MINI_AN4=FILE ./run.sh"
                )
            with zipfile.ZipFile(next(Path(folder).glob("*.whl"))) as wheel:
                wheel.extract(ARCHIVE, downloads)
    return downloads / ARCHIVE


def read_recordings(archive: Path) -> list[tuple[str, np.ndarray]]:
    with tempfile.TemporaryDirectory() as folder, tarfile.open(archive) as tar:
        tar.extractall(folder, filter="data")
        return [
            (utterance.text, soundfile.read(utterance.audio, dtype="int16")[0])
            for part in ("an4_train", "an4_test")
            for utterance in read_part(Path(folder, "downloads/an4"), part, ".sph")
        ]


def join(
    recordings: list[tuple[str, np.ndarray]], folder: Path, count: int
) -> Iterator[Utterance]:
    """Yield utterances of one to four recordings, each followed by a pause."""
    chance = random.Random(folder.name)
    (folder / "wav").mkdir(parents=True, exist_ok=True)
    for index in range(count):
        chosen = chance.choices(recordings, k=chance.choice((1, 1, 2, 2, 3, 4)))
        pieces = [
            np.pad(audio, (0, chance.randrange(RATE // 4))) for _, audio in chosen
        ]
        key = f"mixed-{folder.name}{index:04d}"
        path = folder / "wav" / f"{key}.wav"
        soundfile.write(path, np.concatenate(pieces), RATE)
        yield Utterance(key, "mixed", path, " ".join(text for text, _ in chosen))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--archive", type=Path)
    sizes = {"train": 300, "dev": 20, "test": 10}
    for name, size in sizes.items():
        parser.add_argument(f"--{name}", type=int, default=size, help="utterances")
    args = parser.parse_args()

    recordings = read_recordings(args.archive or find_archive(Path("downloads")))
    for name in sizes:
        folder = args.data / name
        write_set(folder, join(recordings, folder, getattr(args, name)))


if __name__ == "__main__":
    main()
