import json
from dataclasses import dataclass

import numpy as np
import pytest
import yaml

from espnet_batching.report.cli import main


@dataclass
class Command:
    """Runs `espnet-batching` in this process."""

    capsys: pytest.CaptureFixture

    def run(self, *args):
        try:
            status = main(list(map(str, args)))
        except SystemExit as stop:
            status = stop.code
        return status, *self.capsys.readouterr()

    def text(self, *args):
        status, out, err = self.run(*args)
        assert (status, err) == (0, "")
        return out

    def json(self, *args):
        return json.loads(self.text(*args, "--json"))

    def refusal(self, *args):
        status, out, err = self.run(*args)
        assert (status, out) == (2, "")
        assert err.count("error:") == 1 and "Traceback" not in err
        return err


@pytest.fixture
def cli(capsys):
    return Command(capsys)


@pytest.fixture
def config(tmp_path):
    def write(**options):
        path = tmp_path / "train.yaml"
        path.write_text(yaml.safe_dump(options))
        return path

    return write


@dataclass
class Stats:
    """A stats folder as an ASR recipe leaves it."""

    folder: object
    speech: dict
    text: dict
    vocabulary = 500

    @property
    def files(self):
        return [self.train / "speech_shape", self.train / "text_shape.bpe"]

    @property
    def train(self):
        return self.folder / "train"

    def write(self, name, values, suffix=""):
        path = self.train / name
        lines = "".join(f"{key} {value}{suffix}\n" for key, value in values.items())
        path.write_text(lines, "utf-8")
        return path

    def bins(self, batch):
        speech, text = (max(s[key] for key in batch) for s in (self.speech, self.text))
        return len(batch) * (speech + text * self.vocabulary)


@pytest.fixture
def stats(tmp_path):
    random = np.random.default_rng(0)
    samples = (random.gamma(3, 30_000, 2000) + 8000).astype(int)
    tokens = (samples / 3000 * random.lognormal(0, 0.3, len(samples)) + 1).astype(int)
    keys = [f"utt{i:04d}" for i in range(len(samples))]
    speech, text = (dict(zip(keys, s.tolist(), strict=True)) for s in (samples, tokens))
    made = Stats(tmp_path / "exp" / "asr_stats", speech, text)
    made.train.mkdir(parents=True)
    made.write("speech_shape", speech)
    made.write("text_shape", text)
    made.write("text_shape.bpe", text, f",{made.vocabulary}")
    return made
