import argparse

import pytest
from espnet2.iterators.sequence_iter_factory import SequenceIterFactory
from espnet2.tasks import abs_task
from espnet2.tasks.lm import LMTask
from espnet2.train.distributed_utils import DistributedOption

import support
from espnet_batching import BatchingError, BudgetBatchSampler


@pytest.fixture
def parse(tmp_path):
    def parse(text, *argv):
        (tmp_path / "train.yaml").write_text(text)
        return LMTask.get_parser().parse_args(
            [f"--config={tmp_path}/train.yaml", *argv]
        )

    return parse


def test_help_names_our_types_and_options():
    text = LMTask.get_parser().format_help()
    for word in ('"budget":', '"bucket":', '"fast_numel":', "--batch_conf", "stream"):
        assert word in text


@pytest.mark.parametrize("number", ["16e6", "1.6e+7", "16_000_000", '"16000000"'])
def test_a_number_means_the_same_however_it_is_written(number, parse):
    in_yaml = parse(f"batch_type: budget\nbatch_bins: {number}")
    typed = parse("batch_type: fast_numel", "--valid_batch_bins", number.strip('"'))
    for value in (in_yaml.batch_bins, typed.valid_batch_bins):
        assert value == 16_000_000 and type(value) is int


@pytest.mark.parametrize(
    "text, message",
    [
        ("batch_type: budget\nbatch_bins: lots", "batch_bins must be a whole number"),
        ("batch_type: budget\nbatch_bins: 1.5", "batch_bins must be a whole number"),
        ("batch_type: numel\nbatch_bins: 16e6", "--batch_bins: invalid int value"),
        ("valid_batch_size: x", "--valid_batch_size: invalid int_or_none value"),
    ],
)
def test_a_bad_number_is_refused_as_espnet_refuses_it(text, message, parse, capsys):
    with pytest.raises(SystemExit):
        parse(text)
    assert message in capsys.readouterr().err


def test_the_command_line_adds_to_the_yamls_batch_conf(parse):
    text = "batch_type: budget\nbatch_conf: {max_repeat: 0.2, oversize: drop}"
    args = parse(text, "--batch_conf", "oversize=keep", "--batch_conf=cost.per_item=3")
    expected = {"max_repeat": 0.2, "oversize": "keep", "cost": {"per_item": 3}}
    assert args.batch_conf == expected


def test_our_options_exist_only_where_given(parse):
    args = parse("batch_type: budget")
    assert not {"batch_conf", "valid_batch_conf", "collate_conf"} & set(vars(args))


def build(task, corpus, tmp_path, **config):
    config = {"batch_type": "budget", **config}
    argv = support.arguments("lm", corpus, tmp_path / "exp", config)
    args: argparse.Namespace = task.get_parser().parse_args(argv)
    return task.build_iter_factory(args, DistributedOption(), "train")


def test_espnets_own_factory_holds_the_sampler_itself(corpus, tmp_path):
    factory = build(LMTask, corpus, tmp_path)
    assert type(factory) is SequenceIterFactory
    assert isinstance(factory.sampler, BudgetBatchSampler)
    assert list(factory.build_iter(3).batch_sampler) == list(
        factory.sampler.generate(3)
    )


def test_a_task_may_extend_the_factory(corpus, tmp_path):
    class Extending(LMTask):
        @classmethod
        def build_sequence_iter_factory(cls, args, iter_options, mode):
            return super().build_sequence_iter_factory(args, iter_options, mode)

    assert isinstance(build(Extending, corpus, tmp_path).sampler, BudgetBatchSampler)


def test_a_task_that_would_freeze_the_batches_is_refused(corpus, tmp_path):
    class Replacing(LMTask):
        @classmethod
        def build_sequence_iter_factory(cls, args, iter_options, mode):
            name, files = iter_options.batch_type, iter_options.shape_files
            batches = list(abs_task.build_batch_sampler(name, 1, 400, files))
            return SequenceIterFactory([], batches)

    with pytest.raises(BatchingError, match="without AbsTask.build_sequence_iter"):
        build(Replacing, corpus, tmp_path)
    assert len(build(Replacing, corpus, tmp_path, batch_type="fast_numel").sampler) > 1


def test_per_gpu_is_refused_under_data_parallel(corpus, tmp_path):
    with pytest.raises(BatchingError, match="per_gpu needs one process for each GPU"):
        build(LMTask, corpus, tmp_path, ngpu=2, batch_conf={"per_gpu": True})
