"""The whole command, from the interpreter's start, beside stock `numel`'s start-up."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from tools.benchmarks import probes
from tools.benchmarks.corpora import Corpus, synthetic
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


def _stock_process(corpus: Corpus) -> None:
    call = f"stock_numel({corpus.files!r}, {corpus.batch_bins})"
    code = f"from {probes.__name__} import stock_numel; {call}"
    subprocess.run([sys.executable, "-c", code], check=True)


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
        peers = {"alone": stock(corpus), "whole": partial(_stock_process, corpus)}
        usages = race_fresh(measure, {**peers, **texts, **others}, rounds)
    alone, whole = (usages.pop(name).seconds for name in peers)
    print_table(
        f"The command line, {rows:,} utterances (stock numel: {duration(whole)} from "
        f"the interpreter's start, {duration(alone)} after its imports)",
        (
            {
                "command": name,
                "takes": duration(usage.seconds),
                **{
                    column: at_most(usage.seconds / peer, 1) if name in texts else ""
                    for column, peer in (
                        ("/ numel", whole),
                        ("/ numel, no imports", alone),
                    )
                },
            }
            for name, usage in usages.items()
        ),
    )
