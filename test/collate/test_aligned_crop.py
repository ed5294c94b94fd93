import pickle

import numpy as np
import pytest
from torch.utils.data import DataLoader

from espnet_batching.collate import CommonCollate
from espnet_batching.collate.aligned_crop import CropConf, CroppingCollate
from espnet_batching.collate.ordering import Ordering
from espnet_batching.errors import BatchingError

MIX = ("speech_mix", "speech_ref1")


def mixtures(count=8):
    return [
        (
            f"utt{n}",
            {"speech_mix": np.arange(n * 1.0), "speech_ref1": -np.arange(n * 1.0)},
        )
        for n in range(1000, 1000 - count, -1)
    ]


def cropper(epoch=1, descending=True, **options):
    ordering = Ordering(descending=descending)
    collate = CroppingCollate(CommonCollate(), CropConf(MIX), ordering, **options)
    collate.set_epoch(epoch)
    return collate


def windows(batch):
    keys, tensors = batch
    starts, sizes = tensors["speech_mix"][:, 0], tensors["speech_mix_lengths"]
    return tuple(zip(keys, starts.tolist(), sizes.tolist(), strict=True))


def test_a_mixture_and_its_reference_share_a_window_in_the_valid_part():
    data = mixtures()
    batch = cropper()(data)
    assert batch[1]["speech_mix"].equal(-batch[1]["speech_ref1"])
    for (key, start, size), row in zip(
        windows(batch), batch[1]["speech_mix"], strict=True
    ):
        assert 0 < size < int(key[3:]) and start + size <= int(key[3:])
        assert row[:size].tolist() == list(range(int(start), int(start) + size))
    assert len(data[0][1]["speech_mix"]) == 1000, "a cached sample must stay whole"


def test_frames_and_samples_stay_aligned_and_min_seq_len_counts_the_first_stream():
    sample = {"wave": np.arange(8000) // 160, "mel": np.arange(50), "spk": np.ones(3)}
    conf = CropConf(("wave", "mel"), 0.0, 0.5, min_seq_len=1000)
    crops = [s for _, s in conf.crop([("a", sample)] * 300, np.random.default_rng(0))]
    for crop in crops:
        np.testing.assert_array_equal(crop["wave"], crop["mel"].repeat(160))
        assert len(crop["spk"]) == 3
    assert {len(crop["mel"]) for crop in crops} == set(range(7, 25))


def test_rates_that_do_not_divide_stay_within_a_step_and_within_the_data():
    sample = {"wave": np.arange(1003), "mel": np.arange(7)}
    conf = CropConf(("wave", "mel"))
    for _, crop in conf.crop([("a", sample)] * 200, np.random.default_rng(0)):
        assert abs(crop["wave"][0] - crop["mel"][0] * 1003 / 7) < 1
        assert abs(len(crop["wave"]) - len(crop["mel"]) * 1003 / 7) < 1


@pytest.mark.parametrize("descending", [True, False])
def test_the_batch_is_sorted_again(descending):
    sizes = [size for *_, size in windows(cropper(descending=descending)(mixtures()))]
    assert sizes == sorted(sizes, reverse=descending)


def test_a_resumed_epoch_repeats_its_windows():
    unbroken = cropper(epoch=1)
    unbroken(mixtures())
    unbroken.set_epoch(2)
    resumed = pickle.loads(pickle.dumps(cropper(epoch=2)))
    for _ in range(2):
        assert windows(unbroken(mixtures())) == windows(resumed(mixtures()))


def test_windows_differ_between_epochs_ranks_seeds_and_steps():
    first = cropper()
    collates = [first, first, cropper(epoch=2), cropper(rank=1), cropper(seed=1)]
    assert len({windows(collate(mixtures())) for collate in collates}) == 5


def test_windows_differ_between_workers():
    same_twice = [range(8), range(8)]
    a, b = DataLoader(
        mixtures(), batch_sampler=same_twice, num_workers=2, collate_fn=cropper()
    )
    assert windows(a) != windows(b)


@pytest.mark.parametrize(
    ("streams", "names"),
    [(["text"], ["text"]), (["enroll_ref1"], ["enroll_ref1", *MIX])],
)
def test_a_stream_that_is_tied_to_no_other_is_cropped_alone(streams, names):
    data = [("a", dict.fromkeys(names, np.ones(10)))]
    [(_, crop)] = CropConf(streams, 0.5, 0.5).crop(data, np.random.default_rng(0))
    assert list(map(len, crop.values())) == [5] + [10] * (len(names) - 1)


@pytest.mark.parametrize(
    ("streams", "names", "message"),
    [
        (["speech"], ["speech", "text"], "transcript 'text'"),
        (["speech", "text"], ["speech", "text"], "transcript 'text'"),
        (["text"], ["speech", "text"], "transcript 'text'"),
        (MIX, [*MIX, "text_spk1"], "transcript 'text_spk1'"),
        (["src_speech"], ["src_speech", "tgt_text"], "transcript 'tgt_text'"),
        (["speech_mix"], [*MIX, "noise_ref1"], "leaves speech_ref1, noise_ref1 whole"),
        (["speech"], ["speech", "spk_labels"], "leaves spk_labels whole"),
        (["speech_mx"], MIX, "Did you mean 'speech_mix'"),
        ([], MIX, "streams is empty"),
    ],
)
def test_a_crop_that_would_break_an_utterance_is_refused(streams, names, message):
    data = [("a", dict.fromkeys(names, np.ones(10)))]
    with pytest.raises(BatchingError, match=message):
        CropConf(streams).crop(data, np.random.default_rng(0))


def test_an_empty_stream_is_refused_by_its_key():
    data = [("a", {"speech": np.ones(4)}), ("b", {"speech": np.ones(0)})]
    with pytest.raises(BatchingError, match="utterance 'b' has the length 0"):
        CropConf(("speech",)).crop(data, np.random.default_rng(0))
