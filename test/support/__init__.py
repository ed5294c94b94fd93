"""Tiny corpora, and real ESPnet trainings that record what the model received.

corpus = support.speech_corpus(tmp_path / "data")
run = support.train("asr", corpus, tmp_path / "exp", {"batch_type": "budget"})
for batch in run.batches("train", epoch=2):
    print(batch.keys, batch.shapes["speech"], batch.bins("speech", "text"))
"""

from support.corpora import Corpus, Split, speech_corpus
from support.processes import Finished, call, run_module, start
from support.recording import Batch, record
from support.tasks import TASKS, arguments
from support.training import Run, train

__all__ = [
    "TASKS",
    "Batch",
    "Corpus",
    "Finished",
    "Run",
    "Split",
    "arguments",
    "call",
    "record",
    "run_module",
    "speech_corpus",
    "start",
    "train",
]
