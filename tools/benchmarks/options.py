"""Start-up with each option, through Python and through YAML."""

from typing import Any

from tools.benchmarks import probes
from tools.benchmarks.corpora import Corpus, synthetic
from tools.benchmarks.startup import against, in_python, in_yaml, stock, used
from tools.benchmarks.timing import fresh_processes, print_table, race_fresh

# The type, its `batch_conf`, and ESPnet's own options.
Case = tuple[str, dict[str, Any], dict[str, Any]]


def _cases(corpus: Corpus) -> dict[str, Case]:
    groups = {"utt2group": corpus.beside("utt2group")}
    shares = {str(group): 1 + group for group in range(8)}
    terms = {"quadratic": {"speech": 1e-6}, "product": {"speech*text": 0.01}}
    budget: dict[str, dict[str, Any]] = {
        "none": {},
        "max_repeat 0.01": {"max_repeat": 0.01},
        "oversize": {"oversize": "drop", "cost": {"quadratic": {"speech": 1e-4}}},
        "per_gpu": {"per_gpu": True},
        "max_seconds": {"max_seconds": 600, "sample_rate": 16000},
        "min_length, max_length": {
            "min_length": {"speech": 16000},
            "max_length": {"text": 80},
        },
        "cost.linear": {"cost": {"linear": {"text": 1}}},
        "cost, all terms": {"cost": {**terms, "per_item": 5000}},
        "weights.temperature": {"weights": {**groups, "temperature": 2}},
        "weights.shares, max_utterances": {
            "weights": {**groups, "shares": shares, "max_utterances": 20_000}
        },
    }
    bucket: dict[str, dict[str, Any]] = {
        "boundaries, a number": {"boundaries": 30},
        "boundaries, a list": {"boundaries": list(range(32000, 500_000, 32000))},
        "max_batch_combined_size": {"max_batch_combined_size": 8_000_000},
    }
    own = {"max_batch_size": 48, "min_batch_size": 4, "accum_grad": 8}
    return {
        **{name: ("budget", conf, {}) for name, conf in budget.items()},
        **{name: ("budget", {}, {name: value}) for name, value in own.items()},
        **{name: ("bucket", conf, {}) for name, conf in bucket.items()},
    }


def main(quick: bool = False) -> None:
    rows, rounds = (30_000, 1) if quick else (1_000_000, 3)
    corpus = synthetic("labelled", rows)
    cases = _cases(corpus)
    with fresh_processes(*probes.PYTHON_IMPORTS) as measure:
        work = {k: in_python(corpus, t, **c, **own) for k, (t, c, own) in cases.items()}
        python = race_fresh(measure, {"numel": stock(corpus), **work}, rounds)
    with fresh_processes(*probes.YAML_IMPORTS) as measure:
        work = {
            name: in_yaml(corpus, type_, batch_conf=conf, **own)
            for name, (type_, conf, own) in cases.items()
        }
        yaml = race_fresh(measure, {"numel": in_yaml(corpus, "numel"), **work}, rounds)
    print_table(
        f"Start-up with each option, {rows:,} utterances (stock numel: "
        f"{used(python['numel'])}; through YAML {used(yaml['numel'])})",
        (
            {
                "type": type_,
                "option": name,
                "ours": used(python[name]),
                "through Python": against(python[name], python["numel"], rows),
                "through YAML": against(yaml[name], yaml["numel"], rows),
            }
            for name, (type_, _, _) in cases.items()
        ),
    )
