import pytest
from espnet2.samplers.build_batch_sampler import build_batch_sampler

from espnet_batching import BatchingError, BucketBatchSampler, BudgetBatchSampler


@pytest.fixture
def files(corpus):
    return [str(corpus.train.folder / name) for name in ("speech_shape", "text_shape")]


def test_budget_and_bucket_are_built_by_name(files):
    budget = build_batch_sampler("budget", 5, 24000, files, fold_lengths=[1, 2])
    assert list(budget.generate(4)) == list(
        BudgetBatchSampler(24000, files).generate(4)
    )
    bucket = build_batch_sampler(
        type="bucket", batch_size=5, batch_bins=1, shape_files=files
    )
    assert list(bucket.generate(4)) == list(BucketBatchSampler(5, files).generate(4))


@pytest.mark.parametrize("stock", ["numel", "length"])
@pytest.mark.parametrize("options", [{}, {"padding": False, "min_batch_size": 9}])
def test_a_fast_type_has_the_builders_own_defaults(stock, options, files):
    ours, theirs = (
        list(build_batch_sampler(name, 5, 24000, files, **options))
        for name in (f"fast_{stock}", stock)
    )
    assert ours == theirs


@pytest.mark.parametrize(
    "conf", [{"oversize": "drop"}, {"batch_conf": {"oversize": "drop"}}]
)
def test_options_go_beside_the_others_or_in_batch_conf(conf, files, corpus):
    sampler = build_batch_sampler("budget", 5, 3000, files, **conf)
    assert 0 < sum(map(len, sampler)) < len(corpus.train.keys)


@pytest.mark.parametrize("name", ["numel", "fast_numel"])
def test_batch_conf_is_refused_where_it_has_no_effect(name, files):
    with pytest.raises(BatchingError, match=f"batch_conf .* '?{name}"):
        build_batch_sampler(name, 5, 3000, files, batch_conf={"oversize": "drop"})
