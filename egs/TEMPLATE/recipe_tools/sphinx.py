"""Corpora in CMU Sphinx's layout, such as AN4."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from recipe_tools.tables import write_folder


@dataclass(frozen=True)
class Utterance:
    key: str
    speaker: str
    audio: Path
    text: str


def read_part(corpus: Path, part: str, suffix: str) -> list[Utterance]:
    """Read etc/<part>.fileids and etc/<part>.transcription."""
    transcripts = corpus / "etc" / f"{part}.transcription"
    texts = {}
    for number, line in enumerate(_lines(transcripts), 1):
        if match := re.fullmatch(r"(.*)\((\S+)\)\s*", line):
            words = [word for word in match[1].split() if word not in ("<s>", "</s>")]
            texts[match[2]] = " ".join(words)
        elif line.strip():
            raise SystemExit(f"{transcripts}:{number}: expected 'WORDS (name)': {line}")

    utterances = []
    for file_id in filter(None, map(str.strip, _lines(corpus / f"etc/{part}.fileids"))):
        audio = (corpus / "wav" / f"{file_id}{suffix}").absolute()
        name, speaker = audio.stem, audio.parent.name
        if name not in texts:
            raise SystemExit(f"{transcripts} has no line for '{name}'")
        utterances.append(Utterance(f"{speaker}-{name}", speaker, audio, texts[name]))
    return utterances


def _lines(path: Path) -> list[str]:
    return path.read_text(encoding="utf-8-sig").splitlines()


def write_set(folder: Path, utterances: Iterable[Utterance]) -> None:
    by_key = {utterance.key: utterance for utterance in utterances}
    fields = {"wav.scp": "audio", "text": "text", "utt2spk": "speaker"}
    write_folder(
        folder,
        {
            name: {key: str(getattr(u, field)) for key, u in by_key.items()}
            for name, field in fields.items()
        },
    )
