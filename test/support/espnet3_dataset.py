"""A corpus folder as an ESPnet3 dataset, whose keys are the line numbers."""

from pathlib import Path

import soundfile
from espnet3.components.data.base_dataset import BaseDataset
from espnet3.contract import Field


class Dataset(BaseDataset):
    fields = (Field("speech", "audio"), Field("text", "text"))

    def __init__(self, folder):
        self.wavs, self.texts = (
            [line.split()[1] for line in Path(folder, name).read_text().splitlines()]
            for name in ("wav.scp", "text")
        )

    def __len__(self):
        return len(self.wavs)

    def __getitem__(self, index):
        speech, _ = soundfile.read(self.wavs[index], dtype="float32")
        return {"speech": speech, "text": self.texts[index]}
