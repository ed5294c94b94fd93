"""`collate_conf.crop`: one random window for the aligned streams of an utterance."""

import re
import zlib
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
from torch.utils.data import get_worker_info

from espnet_batching.collate.common import Batch, Utterance
from espnet_batching.collate.ordering import Ordering
from espnet_batching.collate.pad import as_batch
from espnet_batching.collate.windows import check_window, place_windows
from espnet_batching.errors import BatchingError, did_you_mean
from espnet_batching.options import option

# The names that ESPnet's tasks give to words, and to signals on the audio's time axis.
_TRANSCRIPT = re.compile(r"(\w+_)?(text|transcript)(_\w+)?")
_TIMED = re.compile(r"speech(_mix)?|(speech|noise|dereverb)_ref\d+|spk_labels")


@dataclass(frozen=True)
class CropConf:
    """The options under `collate_conf.crop`."""

    streams: tuple[str, ...] = field(
        metadata={"help": "The data names to crop. They share one window."}
    )
    min_ratio: float = option(0.1, "The least share of an utterance to keep.")
    max_ratio: float = option(1.0, "The greatest share of an utterance to keep.")
    min_seq_len: int = option(1, "The shortest crop, in steps of the first stream.")

    def __post_init__(self) -> None:
        if not self.streams:
            raise BatchingError("collate_conf.crop.streams is empty. Name a stream.")
        check_window(
            self.min_ratio, self.max_ratio, self.min_seq_len, "collate_conf.crop."
        )

    def refuse_transcripts(self, names: Collection[str]) -> None:
        """Words have no time axis, so they can be cropped only on their own."""
        words = [name for name in names if _TRANSCRIPT.fullmatch(name)]
        timed = filter(_TIMED.fullmatch, names)
        if words and len({*words, *timed, *self.streams}) > 1:
            raise BatchingError(
                f"collate_conf.crop.streams is {list(self.streams)}, but the batch "
                f"holds the transcript {words[0]!r}, which would no longer match the "
                "rest of its utterance. Remove collate_conf.crop."
            )

    def crop(
        self, utterances: Sequence[Utterance], rng: np.random.Generator
    ) -> list[Utterance]:
        """Cut each utterance to a random window. The arrays are views, not copies."""
        for sample in {tuple(sample): sample for _, sample in utterances}.values():
            self._check(sample)
        lengths = np.array(
            [[len(sample[name]) for _, sample in utterances] for name in self.streams]
        )
        for stream, row in np.argwhere(lengths == 0):
            raise BatchingError(
                f"{self.streams[stream]!r} of utterance {utterances[row][0]!r} has the "
                "length 0, and cannot be cropped. Remove the utterance."
            )
        # Whole steps of the slowest stream keep frames and samples in their ratio.
        slowest = lengths.min(axis=0)
        shortest = -(-np.minimum(self.min_seq_len, lengths[0]) * slowest // lengths[0])
        uniform = rng.random((2, len(utterances)))
        starts, sizes = place_windows(
            slowest, uniform, self.min_ratio, self.max_ratio, shortest
        )
        begins = starts * lengths // slowest
        ends = begins - (-sizes * lengths // slowest)
        cropped = [(key, dict(sample)) for key, sample in utterances]
        for stream, name in enumerate(self.streams):
            for row, (_, sample) in enumerate(utterances):
                window = slice(begins[stream, row], ends[stream, row])
                cropped[row][1][name] = sample[name][window]
        return cropped

    def _check(self, sample: dict[str, np.ndarray]) -> None:
        for name in self.streams:
            if name not in sample:
                raise BatchingError(
                    f"collate_conf.crop.streams names {name!r}, but the batch holds "
                    f"{', '.join(sample)}.{did_you_mean(name, sample)}"
                )
        self.refuse_transcripts(sample)
        timed = [n for n in sample if _TIMED.fullmatch(n) and len(sample[n]) > 1]
        left = [name for name in timed if name not in self.streams]
        if 0 < len(left) < len(timed):
            raise BatchingError(
                f"collate_conf.crop.streams is {list(self.streams)}, which leaves "
                f"{', '.join(left)} whole and so out of step. Add them to the list."
            )


@dataclass
class CroppingCollate:
    """Crop the utterances, sort them again, and pass them to another collate function.

    The windows depend on the seed, the epoch, the rank, the worker and the batches
    so far, and never on global random state. So a resumed run repeats them.
    """

    collate: Callable[[list[Utterance]], Batch]
    conf: CropConf
    ordering: Ordering
    seed: int = 0
    rank: int = 0
    _epoch: int = field(default=0, init=False, repr=False)
    _calls: int = field(default=0, init=False, repr=False)

    def set_epoch(self, epoch: int) -> None:
        self._epoch, self._calls = epoch, 0

    def __call__(self, data: Iterable[Utterance]) -> Batch:
        utterances = as_batch(data)
        worker = get_worker_info()
        self._calls += 1
        # The keys tell apart the splits of `multiple_iterator`, which restart `_calls`.
        keys = zlib.crc32(repr([key for key, _ in utterances]).encode())
        place = (self.rank, worker.id if worker else 0, self._calls, keys)
        rng = np.random.default_rng([self.seed % 2**32, self._epoch % 2**32, *place])
        return self.collate(self.ordering.sort(self.conf.crop(utterances, rng)))
