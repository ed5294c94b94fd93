"""Train a recipe with stock batches and with budget, on the CPU, and compare the runs.

It makes two full trainings for each seed, and about 15 of three epochs.
Finished trainings are kept, so the same command goes on after an interruption.
"""

import argparse
import json
import math
import statistics
import subprocess
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml
from scipy.stats import ttest_ind

from recipe_tools.trainings import Paused, Recipe, Training

SHORT_RUN_EPOCHS = 3

Arms = dict[str, tuple[Path, dict[str, Any]]]
"""For each name, a config and the arguments that override it."""


def migrated_bins(stock: Training) -> dict[str, int]:
    """What `espnet-batching migrate` advises, for "same_steps" and "same_peak"."""
    path = stock.folder / "migrate.json"
    if not path.exists():
        config = stock.folder / "config.yaml"
        command = ["espnet-batching", "migrate", "--json", str(config)]
        path.write_bytes(subprocess.check_output(command))
    advice = json.loads(path.read_text())
    return {aim: advice[aim]["batch_bins"] for aim in ("same_steps", "same_peak")}


def bins_for_memory(limit: int, bins: int, peak_at: Callable[[int], int]) -> int:
    """A budget whose measured peak is within 2% under `limit`, or the best of five."""
    peaks: dict[int, int] = {}
    while len(peaks) < 5 and bins not in peaks:
        peaks[bins] = peak_at(bins)
        if 0.98 * limit <= peaks[bins] <= limit:
            break
        bins = int(bins * 0.995 * limit / peaks[bins])
    fitting = [tried for tried, peak in peaks.items() if peak <= limit]
    if not fitting:
        raise SystemExit(f"No budget stayed under {limit:,} bytes; peaks: {peaks}")
    return max(fitting)


def difference(stock: Sequence[float], ours: Sequence[float]) -> str:
    """Ours less stock's mean, with Welch's 95% interval."""
    low, high = ttest_ind(ours, stock, equal_var=False).confidence_interval()
    verdict = "better" if high < 0 else "worse" if low > 0 else "within the noise"
    change = statistics.mean(ours) - statistics.mean(stock)
    return f"{change:+.3g} ({low:+.3g} to {high:+.3g}): {verdict}"


def spread(values: Sequence[float]) -> str:
    return f"{statistics.mean(values):#.4g} ± {statistics.stdev(values):#.2g}"


def mib(size: float) -> str:
    return f"{size / 2**20:,.1f}"


def table(title: str, rows: Mapping[str, Sequence[object]]) -> str:
    """Markdown; the first row is the head."""
    width = max(map(len, rows.values()))
    lines = [
        "| " + " | ".join(map(str, [name, *cells, *[""] * (width - len(cells))])) + " |"
        for name, cells in rows.items()
    ]
    lines.insert(1, "|---" * (width + 1) + "|")
    return "\n".join([f"### {title}", "", *lines, ""])


class Comparison:
    def __init__(self, recipe: Recipe, args: argparse.Namespace) -> None:
        self.recipe, self.args = recipe, args
        recipe.prepare(args.stock)
        self.stock = self.weigh("stock", args.stock)
        config = self.stock.config
        self.stock_name = f"`{config['batch_type']}`"
        # A loss depends on how it is batched, so all arms validate on stock's batches.
        self.validation = {
            "valid_batch_type": config["batch_type"],
            "valid_batch_bins": config["batch_bins"],
        }
        self.advised = migrated_bins(self.stock)

    def weigh(self, name: str, config: Path, **overrides: object) -> Training:
        return self.recipe.train(
            f"memory_{name}", config, True, max_epoch=SHORT_RUN_EPOCHS, **overrides
        )

    def weigh_ours(self, bins: int) -> Training:
        return self.weigh(f"budget{bins}", self.args.ours, batch_bins=bins)

    def same_steps(self) -> str:
        bins = self.advised["same_steps"]
        weighed = [self.stock, self.weigh_ours(bins)]
        arms: Arms = {
            "stock": (self.args.stock, {}),
            f"budget{bins}": (self.args.ours, {"batch_bins": bins}),
        }
        runs: list[list[Training]] = [[], []]
        for seed in range(self.args.seeds):
            for made, (name, (config, own)) in zip(runs, arms.items(), strict=True):
                # ESPnet seeds an epoch with seed + epoch, so seeds must lie far apart.
                options = {"seed": 1000 * seed, **self.validation, **own}
                made.append(self.recipe.train(f"{name}_seed{seed}", config, **options))
        rows: dict[str, Sequence[object]] = {
            "": [self.stock_name, "`budget`", "Difference (95% interval)"],
            **sizes(weighed),
            "Peak of the process, MiB": [
                mib(statistics.median(run.resident_bytes for run in arm))
                for arm in runs
            ],
        }
        scores = [[self.recipe.quality(run) for run in arm] for arm in runs]
        for name in scores[0][0]:
            stock, ours = ([score[name] for score in arm] for arm in scores)
            rows[name] = [spread(stock), spread(ours), difference(stock, ours)]
        return table(f"At the same number of steps, {self.args.seeds} seeds", rows)

    def same_memory(self) -> str:
        limit = self.stock.tensor_bytes
        bins = bins_for_memory(
            limit, self.advised["same_peak"], lambda b: self.weigh_ours(b).tensor_bytes
        )
        in_bytes = {"batch_conf": f"max_memory={limit}"}
        weighed = [self.stock, self.weigh_ours(bins)]
        weighed.append(self.weigh("max_memory", self.args.ours, **in_bytes))
        arms: Arms = {
            "stock": (self.args.stock, {}),
            f"budget{bins}": (self.args.ours, {"batch_bins": bins}),
            "max_memory": (self.args.ours, in_bytes),
        }
        rounds = [
            [
                self.recipe.train(
                    f"time_{name}_round{turn}",
                    config,
                    max_epoch=SHORT_RUN_EPOCHS,
                    **own,
                ).seconds
                for name, (config, own) in arms.items()
            ]
            for turn in range(self.args.rounds)
        ]
        ratios = [[times[arm] / times[0] for times in rounds] for arm in (1, 2)]
        rows: dict[str, Sequence[object]] = {
            "": [self.stock_name, "`budget`", "`budget` with `max_memory`"],
            **sizes(weighed),
            "CPU seconds per epoch": [
                f"{statistics.median(times):.2f}" for times in zip(*rounds, strict=True)
            ],
            "Ratio to stock (range)": [
                "1",
                *(
                    f"{statistics.median(r):.2f} ({min(r):.2f} to {max(r):.2f})"
                    for r in ratios
                ),
            ],
        }
        return table(f"At the same peak memory, {self.args.rounds} rounds", rows)


def sizes(weighed: Sequence[Training]) -> dict[str, Sequence[object]]:
    def budget(config: Mapping) -> str:
        in_bytes = "max_memory" in config.get("batch_conf", {})
        return "unused" if in_bytes else f"{config['batch_bins']:,}"

    return {
        "`batch_bins`": [budget(run.config) for run in weighed],
        "Steps per epoch": [run.steps for run in weighed],
        "Peak of tensors, MiB": [mib(run.tensor_bytes) for run in weighed],
    }


def claim_output(args: argparse.Namespace) -> None:
    """Refuse to add to runs that were made from other configs or options."""
    inputs = [yaml.safe_load(path.read_text()) for path in (args.stock, args.ours)]
    wanted = json.dumps([*inputs, args.options], indent=1)
    path = args.output / "inputs.json"
    if path.exists() and path.read_text() != wanted:
        raise SystemExit(
            f"{args.output} holds runs of other configs or options. Remove it, or "
            "choose another --output."
        )
    args.output.mkdir(parents=True, exist_ok=True)
    path.write_text(wanted)


def main() -> None:
    parser = argparse.ArgumentParser(
        "./compare.sh",
        description=__doc__,
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    add = parser.add_argument
    add("--stock", type=Path, default="conf/train_numel.yaml", help="stock config")
    add("--ours", type=Path, default="conf/train_budget.yaml", help="budget config")
    add("--seeds", type=int, default=3, help="full trainings of each config")
    add("--rounds", type=int, default=3, help="short, timed trainings of each")
    add("--output", type=Path, default="exp/compare", help="folder for all runs")
    add("--max_trainings", type=float, default=math.inf, help="pause after so many")
    add("options", nargs="*", help="for run.sh, as in: -- --token_type char")
    args = parser.parse_args()
    if args.seeds < 2 or args.rounds < 1:
        parser.error("a spread needs --seeds 2 or more, and --rounds 1 or more")
    for config in (args.stock, args.ours):
        if not config.is_file():
            parser.error(f"no such file: {config}")

    claim_output(args)
    try:
        comparison = Comparison(
            Recipe(args.output, args.options, args.max_trainings), args
        )
        results = f"{comparison.same_steps()}\n{comparison.same_memory()}"
    except Paused:
        parser.exit(3, "Paused; the same command goes on from here.\n")
    (args.output / "RESULTS.md").write_text(results)
    print(results, end="")


if __name__ == "__main__":
    main()
