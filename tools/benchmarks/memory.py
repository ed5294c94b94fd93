"""`max_memory` in real ESPnet runs: peaks, calibration time, and steps beside `numel`.

Run as `python -m tools.benchmarks.memory --corpora DIR`, where DIR holds the folders
aishell1, librispeech_test and ljspeech, each with speech_shape and text_shape.
"""

import argparse
import json
import statistics
import sys
import tempfile
from pathlib import Path
from typing import Any

from espnet_batching.memory import parse_memory
from tools.benchmarks.memory_models import MODELS, training_arguments
from tools.benchmarks.timing import at_least, at_most, print_table

# The tests' runner starts the trainings, and their count of tensors is the judge.
sys.path.append(str(Path(__file__).parents[2] / "test"))

# Model, corpus, one utterance in how many, max_memory.
EPOCHS = [
    ("Conformer", "aishell1", 25, "384MiB"),
    ("RNN", "aishell1", 35, "96MiB"),
    ("Transducer", "librispeech_test", 16, "256MiB"),
    ("Tacotron 2", "ljspeech", 25, "128MiB"),
]
STEPS = [
    ("Conformer", "aishell1", 1, "512MiB"),
    ("Conformer", "librispeech_test", 1, "512MiB"),
    ("Transducer", "librispeech_test", 1, "512MiB"),
    ("Tacotron 2", "ljspeech", 1, "256MiB"),
]


def main(quick: bool = False, corpora: Path | None = None, only: str = "") -> None:
    if corpora is None:
        print("\nThe memory benchmark needs real lengths: give it --corpora DIR.")
        return
    for title, cases, row in (
        ("epochs", EPOCHS, _epoch_row),
        ("steps", STEPS, _steps_row),
    ):
        wanted = [case for case in cases if only in f"{title} {case[0]} {case[1]}"]
        if wanted:
            rows = [row(corpora, *case) for case in wanted[: 1 if quick else None]]
            print_table(f"max_memory: {title}", rows)


def _epoch_row(corpora: Path, model: str, corpus: str, every: int, limit: str) -> Any:
    figures = _run("peaks_and_time", model, corpora / corpus, every, limit)
    shares = [100 * peak / parse_memory(limit) for peak in figures["peaks"]]
    return {
        "model": model,
        "lengths": f"1/{every} of {corpus}",
        "max_memory": limit,
        "steps": len(shares),
        "highest step": at_most(max(shares), 100, "%", 1),
        "median step": at_least(statistics.median(shares), 85, "%"),
        "calibration, in steps": at_most(figures["calibration"], 30, "", 1),
    }


def _steps_row(corpora: Path, model: str, corpus: str, every: int, limit: str) -> Any:
    figures = _run("steps_beside_stock", model, corpora / corpus, every, limit)
    return {
        "model": model,
        "lengths": corpus,
        "max_memory": limit,
        "numel's batch_bins": f"{figures['bins']:,}",
        "its peak": f"{figures['stock_peak']:.1%}",
        "its steps": figures["stock"],
        "our steps": figures["ours"],
        "ratio": at_most(figures["ours"] / figures["stock"], 0.8, ""),
    }


def _run(job: str, name: str, corpus: Path, every: int, limit: str) -> Any:
    from support.processes import finish_all, start
    from tools.benchmarks import memory_runs

    with tempfile.TemporaryDirectory() as folder:
        model, result = MODELS[name], Path(folder, "result.json")
        argv = training_arguments(model, corpus, every, limit, Path(folder))
        started = start(getattr(memory_runs, job), model.task, argv, result)
        (finished,) = finish_all([started], timeout=3600)
        if finished.returncode:
            raise RuntimeError(
                f"{name} on {corpus.name} failed:\n{finished.log[-4000:]}"
            )
        for line in finished.log.splitlines():
            if "max_memory " in line or "budget:" in line or "cost terms" in line:
                print(f"{name}: {line.split(': ', 1)[-1]}", file=sys.stderr)
        return json.loads(result.read_text())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--corpora", type=Path, required=True, metavar="DIR")
    parser.add_argument("--quick", action="store_true", help="One row of each table")
    parser.add_argument("--only", default="", help="For instance 'epochs RNN'")
    main(**vars(parser.parse_args()))
