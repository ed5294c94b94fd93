"""The order of the utterances within a batch."""

from collections.abc import Sequence
from dataclasses import dataclass

from espnet_batching.collate.common import Utterance


@dataclass(frozen=True)
class Ordering:
    """By the length of one stream, as RNN encoders need.

    Where the data has no stream of that name, its first one counts.
    """

    stream: str | None = None
    descending: bool = True

    def leader(self, utterance: Utterance) -> str:
        names = utterance[1]
        return (
            self.stream if self.stream and self.stream in names else next(iter(names))
        )

    def sort(self, batch: Sequence[Utterance]) -> list[Utterance]:
        name = self.leader(batch[0])
        return sorted(
            batch, key=lambda pair: len(pair[1][name]), reverse=self.descending
        )
