import pytest

import support
from support.step_peaks import follow_steps


@pytest.fixture(scope="session")
def speech(tmp_path_factory):
    """Shared by all tests, so none may change it."""
    folder = tmp_path_factory.mktemp("speech")
    return support.speech_corpus(folder, 160, 24, samples=(2000, 12000))


@pytest.fixture
def train(speech, tmp_path):
    """One epoch under `max_memory`, with every step's peak counted."""

    def train(limit, config=None, task="asr", corpus=speech, name="exp", **options):
        config = {"batch_type": "budget", "max_epoch": 1, **(config or {})}
        config["batch_conf"] = {"max_memory": limit, **config.get("batch_conf", {})}
        options.setdefault("prepare", follow_steps)
        return support.train(task, corpus, tmp_path / name, config, **options)

    return train
