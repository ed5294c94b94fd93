"""Run the benchmarks, and print each figure beside its target."""

import argparse
import importlib
import inspect
import os
import platform
from importlib import metadata
from pathlib import Path

BENCHMARKS = {
    "useful": "how full the batches are, beside numel, Lhotse and a grid",
    "startup": "shape files to first batch for each type, in Python and from YAML",
    "inputs": "the same on inputs that nothing was tuned to",
    "options": "the same for each option",
    "scale": "10 and 40 million utterances (minutes, and 7 GiB for stock numel)",
    "epochs": "the next epoch's plan, beside Lhotse",
    "ranks": "balance and start-up on many ranks",
    "workers": "the memory of DataLoader workers, forked and spawned",
    "command": "the command line",
    "collate": "padding a batch",
    "crop": "random crops",
    "stream": "tokens to padded batches, without shape files",
    "memory": "calibration against a model's real memory",
}


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m tools.benchmarks",
        description=__doc__,
        epilog="\n".join(f"{name:8} {text}" for name, text in BENCHMARKS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("names", nargs="*", help="which to run (default: all)")
    parser.add_argument(
        "--corpora", type=Path, help="a folder with a folder of shape files per corpus"
    )
    parser.add_argument(
        "--quick",
        action="store_true",
        help="small inputs and one run each: shows that all works, not the targets",
    )
    args = parser.parse_args()
    for name in set(args.names) - set(BENCHMARKS):
        parser.error(f"no benchmark is called {name!r}")
    if args.corpora and not any(args.corpora.glob("*/*_shape")):
        parser.error(f"{args.corpora} holds no corpus, such as ami/speech_shape")

    versions = [f"{p} {metadata.version(p)}" for p in ("espnet", "torch", "pyarrow")]
    print(
        f"Python {platform.python_version()}, {', '.join(versions)}; "
        f"{os.cpu_count()} cores ({platform.machine()})"
    )
    if args.quick:
        print("A quick run: the targets are for the full sizes, so expect misses.")
    for name in args.names or BENCHMARKS:
        run = importlib.import_module(f"tools.benchmarks.{name}").main
        wanted = inspect.signature(run).parameters
        run(**{key: value for key, value in vars(args).items() if key in wanted})


if __name__ == "__main__":
    main()
