"""What the memory benchmark does inside an ESPnet training process."""

import itertools
import json
import statistics
import time
from pathlib import Path

import numpy as np
from espnet2.samplers.num_elements_batch_sampler import NumElementsBatchSampler
from espnet2.train.trainer import Trainer

from espnet_batching import NumElementsBatchSampler as FastNumel
from espnet_batching.integration import calibration
from espnet_batching.memory import PeakMeter, store
from support.live_tensors import LiveTensors
from support.processes import as_main
from support.step_peaks import counted
from support.tasks import supply_transducer_loss

_TIMED_STEPS = 12
_OPENING = 4  # An epoch starts with its hardest batches, which are not typical.


def peaks_and_time(task: str, argv: list[str], result: Path) -> None:
    """Count the live tensors through epoch 1, and time some steps of epoch 2."""
    figures = {"peaks": [], "steps": [], "calibration": []}
    build_sampler, train_one_epoch = calibration.build_sampler, Trainer.train_one_epoch

    def timed_build(*args):
        start = time.process_time()
        sampler = build_sampler(*args)
        figures["calibration"].append(time.process_time() - start)
        return sampler

    def count(batches):
        with LiveTensors().count_existing() as live:
            yield from counted(batches, live, figures["peaks"])

    def timed(batches):
        ticks = []
        for batch in itertools.islice(batches, _OPENING + _TIMED_STEPS):
            yield batch
            ticks.append(time.process_time())
        figures["steps"] = np.diff(ticks[_OPENING - 1 :]).tolist()

    def epoch(cls, iterator, **kwargs):
        follow = timed if figures["peaks"] else count
        return train_one_epoch(iterator=follow(iterator), **kwargs)

    calibration.build_sampler = timed_build
    Trainer.train_one_epoch = classmethod(epoch)
    _train(task, [*argv, "--max_epoch", "2"])
    step = statistics.mean(figures["steps"])
    took = figures["calibration"][0] / step
    result.write_text(json.dumps({"peaks": figures["peaks"], "calibration": took}))


def steps_beside_stock(task: str, argv: list[str], result: Path) -> None:
    """Calibrate, then search for the largest `batch_bins` at which `numel` fits."""

    def run(cls, model, optimizers, train_iter_factory, trainer_options, **_):
        path = Path(trainer_options.output_dir, calibration.FILE_NAME)
        fitted, _ = store.parse(path.read_bytes(), path)
        factory, sampler = train_iter_factory, train_iter_factory.sampler

        def peak(keys):
            _, batch = factory.collate_fn([factory.dataset[key] for key in keys])
            with PeakMeter("cpu", model, optimizers, batch) as meter:
                model(**batch)[0].backward()
                optimizers[0].step()
                model.zero_grad()
            return meter.peak

        bins, stock_peak = _largest_bins(sampler.table, fitted, peak)
        stock = NumElementsBatchSampler(bins, list(sampler.table.paths))
        figures = {"ours": len(sampler), "stock": len(stock), "bins": bins}
        figures["stock_peak"] = stock_peak / fitted.limit
        result.write_text(json.dumps(figures))

    Trainer.run = classmethod(run)
    _train(task, argv)


def _largest_bins(table, fitted, peak):
    """Come down in steps of 1%, as the worst batch does not shrink steadily.

    The fitted cost only says which batches are worth measuring. Stock `numel` gets
    the whole limit, with no margin.
    """
    row_of = {key: row for row, key in enumerate(table.key_list(range(len(table))))}
    bins_per_byte = (table.widths[:, 0] @ table.lengths) / fitted.cost(table.lengths)
    bins = int(1.2 * fitted.cap * np.median(bins_per_byte))
    peak(table.key_list([0, 1]))  # Creates the optimiser's state.
    for tried in itertools.count():
        batches = list(FastNumel(bins, list(table.paths)))
        longest = [
            table.lengths[:, [row_of[k] for k in b]].max(axis=1) for b in batches
        ]
        sizes = np.array(list(map(len, batches)))
        guess = fitted.fixed + sizes * fitted.cost(np.transpose(longest))
        if guess.max() <= 1.06 * fitted.limit:
            if not tried:
                raise RuntimeError("The search started below the largest batch_bins.")
            peaks = (peak(batches[b]) for b in np.argsort(-guess)[:3])
            fitting = list(itertools.takewhile(lambda p: p <= fitted.limit, peaks))
            if len(fitting) == 3:
                return bins, max(fitting)
        bins = int(bins * 0.99)


def _train(task, argv):
    supply_transducer_loss()
    as_main(f"espnet2.bin.{task}_train", argv)
