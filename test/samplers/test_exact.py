import pytest
from espnet2.samplers import length_batch_sampler, num_elements_batch_sampler
from hypothesis import given, settings
from hypothesis import strategies as st

from espnet_batching import BatchingError, LengthBatchSampler, NumElementsBatchSampler
from shape_files import Corpus, corpora

PAIRS = [
    (NumElementsBatchSampler, num_elements_batch_sampler.NumElementsBatchSampler),
    (LengthBatchSampler, length_batch_sampler.LengthBatchSampler),
]
directions = st.sampled_from(["ascending", "descending"])
options = st.tuples(
    st.integers(1, 7), directions, directions, st.booleans(), st.booleans()
)


@settings(max_examples=300)
@given(
    st.sampled_from(PAIRS), corpora(most=60), st.floats(0.01, 9), options, st.randoms()
)
def test_the_batches_are_exactly_espnets(pair, corpus, room, options, rng):
    count = len(corpus.keys)
    order = [rng.sample(range(count), count) for _ in corpus.files]
    files = Corpus(*corpus.lengths, dims=corpus.widths, order=order).files
    ours, stock = (
        cls(int(corpus.costliest * room) + 1, files, *options) for cls in pair
    )
    assert list(ours) == list(stock) == list(ours.generate(3))
    assert repr(ours) == repr(stock)


@pytest.mark.parametrize("pair", PAIRS)
@pytest.mark.parametrize("bins", [1, 30, 400])
def test_whatever_espnets_reader_takes_is_taken(pair, bins, tmp_path):
    path = tmp_path / "shape"
    path.write_text(
        "a +5,2\nb\u30001_0, 3\n  c\t0\rd ７,2,2 \ne 007,0\nf 3,9", encoding="utf-8"
    )
    ours, stock = (cls(bins, [str(path)], padding=False) for cls in pair)
    assert list(ours) == list(stock)


def test_padded_numel_needs_one_feature_dimension_as_espnets_does(tmp_path):
    (tmp_path / "shape").write_text("a 5,2\nb 5,3\n")
    with pytest.raises(BatchingError, match="shape:2: utterance 'b'"):
        NumElementsBatchSampler(9, [tmp_path / "shape"])
