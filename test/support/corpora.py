"""Small corpora of noise and random text, laid out as ESPnet's recipes leave them."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile

RATE = 8000
LETTERS = "abcdef"
TOKENS = ["<blank>", "<unk>", *LETTERS, "<sos/eos>"]


@dataclass
class Split:
    """A folder with wav.scp, text, speech_shape and text_shape."""

    folder: Path
    samples: dict[str, int]
    texts: dict[str, str]

    @property
    def keys(self):
        return sorted(self.samples)

    def write(self, name, values):
        """Write one `key value` line for each item of a mapping."""
        path = self.folder / name
        path.write_text("".join(f"{key} {value}\n" for key, value in values.items()))
        return path


@dataclass
class Corpus:
    train: Split
    valid: Split
    token_list: Path


def speech_corpus(folder, train=80, valid=12, *, samples=(800, 4000), channels=None):
    """`channels` lists channel counts that the utterances take in turn; it also
    writes them to utt2category."""
    folder = Path(folder)
    random = np.random.default_rng(0)
    splits = [
        _split(folder / name, count, samples, channels, random)
        for name, count in (("train", train), ("valid", valid))
    ]
    token_list = folder / "tokens.txt"
    token_list.write_text("\n".join(TOKENS) + "\n")
    return Corpus(*splits, token_list)


def _split(folder, count, samples, channels, random):
    (folder / "wav").mkdir(parents=True)
    split = Split(folder, {}, {})
    wavs, shapes, categories = {}, {}, {}
    for index in range(count):
        key = f"{folder.name}{index:04d}"
        length = int(random.integers(*samples))
        width = channels[index % len(channels)] if channels else 1
        shape = (length, width) if width > 1 else (length,)
        wavs[key] = folder / "wav" / f"{key}.wav"
        soundfile.write(wavs[key], random.uniform(-0.5, 0.5, shape), RATE)
        shapes[key] = ",".join(map(str, shape))
        categories[key] = f"{width}ch"
        split.samples[key] = length
        letters = random.choice(list(LETTERS), random.integers(1, 3 + length // 600))
        split.texts[key] = "".join(letters)
    split.write("wav.scp", wavs)
    split.write("text", split.texts)
    split.write("speech_shape", shapes)
    text_shapes = {k: f"{len(text)},{len(TOKENS)}" for k, text in split.texts.items()}
    split.write("text_shape", text_shapes)
    if channels:
        split.write("utt2category", categories)
    return split
