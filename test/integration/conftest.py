import pytest

import support


@pytest.fixture(scope="session")
def corpus(tmp_path_factory):
    """Shared by all tests, so none may change it."""
    return support.speech_corpus(tmp_path_factory.mktemp("corpus"), train=120, valid=24)
