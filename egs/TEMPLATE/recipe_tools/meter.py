"""Run one of ESPnet's trainers, and write what each epoch took to meter.json.

./run.sh --train_with "recipe_tools.meter --memory"
"""

import argparse
import json
import resource
import runpy
import sys
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from espnet2.train.trainer import Trainer

from espnet_batching.integration.seams import require_known_espnet, wrap


def metered(
    batches: Iterable[Any], model: Any, optimizers: Any, peaks: list[int]
) -> Iterator[Any]:
    """Pass on the batches, and append each step's peak to `peaks`.

    The meter is told of each batch, as it cannot see memory that numpy allocated.
    """
    # Imported late, so that a run without --memory holds none of it.
    from espnet_batching.memory.meter import PeakMeter, device_of

    for batch in batches:
        with PeakMeter(device_of(model), model, optimizers, batch) as meter:
            yield batch
        peaks.append(meter.peak)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--memory", action="store_true", help="measure tensors too; slows the run"
    )
    parser.add_argument("command", nargs=argparse.REMAINDER)
    args = parser.parse_args()
    epochs: list[dict[str, float | None]] = []

    def train(original: Any, *positional: Any, **given: Any) -> Any:
        peaks: list[int] = []
        if args.memory:
            holders = given["model"], given["optimizers"]
            given["iterator"] = metered(given["iterator"], *holders, peaks)
        start = time.process_time()
        result = original(*positional, **given)
        epochs.append(
            {
                "cpu_seconds": time.process_time() - start,
                "steps": given["reporter"].count,
                "tensor_bytes": max(peaks, default=None),
            }
        )
        return result

    def run(original: Any, *positional: Any, **given: Any) -> None:
        original(*positional, **given)
        resident = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
        path = Path(given["trainer_options"].output_dir, "meter.json")
        path.write_text(json.dumps({"resident_bytes": resident, "epochs": epochs}))

    needed = ["model", "iterator", "optimizers", "reporter"]
    wrap(Trainer, "train_one_epoch", train, needed)
    wrap(Trainer, "run", run, ["trainer_options"])
    require_known_espnet()
    sys.argv = args.command
    runpy.run_module(args.command[0], run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    main()
