"""The whole command, from the interpreter's start, beside stock `numel`'s start-up."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from tools.benchmarks import probes
from tools.benchmarks.corpora import synthetic
from tools.benchmarks.startup import BATCH_SIZE, stock
from tools.benchmarks.timing import (
    at_most,
    duration,
    fresh_processes,
    print_table,
    race_fresh,
)


def _run(*arguments: object) -> None:
    program = Path(sys.executable).with_name("espnet-batching")
    subprocess.run([program, *map(str, arguments)], check=True, capture_output=True)


def main(quick: bool = False) -> None:
    rows, rounds = (10_000, 1) if quick else (1_000_000, 3)
    corpus = synthetic("speech", rows)
    with (
        tempfile.TemporaryDirectory() as folder,
        fresh_processes(*probes.PYTHON_IMPORTS) as measure,
    ):

        def config(batch_type: str) -> Path:
            path = Path(folder, f"{batch_type}.yaml")
            path.write_text(
                f"batch_type: {batch_type}\nbatch_bins: {corpus.batch_bins}\n"
                f"batch_size: {BATCH_SIZE}\n"
            )
            return path

        report = partial(_run, "report", *corpus.files, "--config")
        texts = {
            f"report, {name}": partial(report, config(name))
            for name in ("numel", "budget", "folded")
        }
        others = {
            "report --html": partial(
                report, config("numel"), f"--html={folder}/r.html"
            ),
            "migrate": partial(_run, "migrate", config("numel"), *corpus.files),
            "--help": partial(_run, "--help"),
        }
        usages = race_fresh(
            measure, {"numel": stock(corpus), **texts, **others}, rounds
        )
    peer = usages.pop("numel").seconds
    print_table(
        f"The command line, {rows:,} utterances (stock numel: {duration(peer)})",
        (
            {
                "command": name,
                "takes": duration(usage.seconds),
                "against stock numel": at_most(usage.seconds / peer, 1)
                if name in texts
                else "",
            }
            for name, usage in usages.items()
        ),
    )
