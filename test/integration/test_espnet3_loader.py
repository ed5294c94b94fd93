"""ESPnet3's trainer and its data loader builder."""

from types import SimpleNamespace

import numpy as np
import pytest

import support
from espnet_batching import BatchingError
from support import routes
from support.checks import assert_kept_promises
from support.corpora import TOKENS

pytest.importorskip("espnet3", reason="ESPnet 202511 has no ESPnet3")

CAP = 16000
SEQUENCE = "espnet2.iterators.sequence_iter_factory.SequenceIterFactory"


def configure(corpus, folder, distribution="per_gpu", ranks=1, **batches):
    """An experiment in which validation follows training, as in ESPnet3's template."""
    dataset = {"_target_": "espnet3.components.data.data_organizer.DataOrganizer"}
    dataset["_recursive_"] = False
    dataset["preprocessor"] = {
        "_target_": "espnet2.train.preprocessor.CommonPreprocessor",
        "token_type": "char",
        "token_list": TOKENS,
    }
    collate = {"_target_": "espnet2.train.collate_fn.CommonCollateFn"}
    dataloader = {"collate_fn": {**collate, "int_pad_value": -1}}
    for mode, split in (("train", corpus.train), ("valid", corpus.valid)):
        source = {"folder": str(split.folder)}
        dataset[mode] = [
            {"data_src": "support.espnet3_dataset", "data_src_args": source}
        ]
        shapes = folder / mode / "speech_shape"
        shapes.parent.mkdir()
        shapes.write_text(
            "".join(f"{i} {n}\n" for i, n in enumerate(split.samples.values()))
        )
        own = {"type": "budget", "batch_size": 4, "batch_bins": CAP, **batches}
        if mode == "valid":
            own.pop("batch_conf", None)
        factory = {"_target_": SEQUENCE, "shuffle": mode == "train"}
        factory["collate_fn"] = "${dataloader.collate_fn}"
        factory["batches"] = {**own, "shape_files": [str(shapes)]}
        dataloader[mode] = {"batch_distribution": distribution, "iter_factory": factory}
    trainer = {
        "accelerator": "cpu",
        "devices": ranks,
        "strategy": "ddp",
        "max_epochs": 2,
    }
    trainer |= {"log_every_n_steps": 100, "num_sanity_val_steps": 0}
    trainer["logger"] = {"_target_": "lightning.pytorch.loggers.CSVLogger"}
    trainer["logger"]["save_dir"] = str(folder / "exp")
    return {
        "task": "espnet2.tasks.asr.ASRTask",
        "model": {**support.TASKS["asr"].config, "token_list": TOKENS},
        "exp_dir": str(folder / "exp"),
        "num_device": ranks,
        "dataset": dataset,
        "dataloader": dataloader,
        "optimizer": {"_target_": "torch.optim.Adam"},
        "scheduler": {"_target_": "espnet2.schedulers.warmup_lr.WarmupLR"},
        "best_model_criterion": [["valid/loss", 1, "min"]],
        "trainer": trainer,
    }


@pytest.mark.training
@pytest.mark.parametrize("distribution, bins", [("per_gpu", CAP), ("global", 2 * CAP)])
def test_two_ranks_keep_the_promises(distribution, bins, corpus, tmp_path):
    config = configure(corpus, tmp_path, distribution, ranks=2, batch_bins=bins)
    run = routes.on_lightning_ranks(
        routes.espnet3_train, config, output_dir=tmp_path / "exp", ranks=2
    )
    train, valid = ([str(i) for i in range(n)] for n in (120, 24))
    assert_kept_promises(run, train, valid, CAP, ["speech"], ranks=2)


def batches_of(config, mode="train", epoch=0, shards=None):
    """The keys of each batch that the builder's loader gives."""
    from espnet3.components.data.dataloader import DataLoaderBuilder
    from omegaconf import OmegaConf

    class Keys:
        datasets = [SimpleNamespace(total_shards=shards, shard=None, dist_world_size=1)]

        def __getitem__(self, key):
            return key, {"speech": np.zeros(1)}

        def shard(self, index):
            return self

    builder = DataLoaderBuilder(Keys(), OmegaConf.create(config), None, 1, epoch)
    return [[int(key) for key in keys] for keys, _ in builder.build(mode)]


def test_a_fast_type_gives_the_stock_batches(corpus, tmp_path):
    config = configure(corpus, tmp_path, type="fast_numel")
    ours = batches_of(config)
    config["dataloader"]["train"]["iter_factory"]["batches"]["type"] = "numel"
    assert ours == batches_of(config)


def test_validation_inherits_the_cost_but_no_filter(corpus, tmp_path):
    conf = {"cost": {"linear": {"speech": 2}}, "max_length": {"speech": 2000}}
    config = configure(corpus, tmp_path, batch_conf=conf)
    train, valid = (list(s.samples.values()) for s in (corpus.train, corpus.valid))
    assert max(train[i] for batch in batches_of(config) for i in batch) <= 2000
    batches = batches_of(config, "valid")
    assert sorted(i for batch in batches for i in batch) == list(range(24))
    assert max(len(batch) * valid[batch[0]] for batch in batches) <= CAP / 2


def test_shuffle_false_fixes_the_training_batches(corpus, tmp_path):
    config = configure(corpus, tmp_path)
    assert batches_of(config, epoch=0) != batches_of(config, epoch=1)
    config["dataloader"]["train"]["iter_factory"]["shuffle"] = False
    assert batches_of(config, epoch=0) == batches_of(config, epoch=1)


@pytest.mark.parametrize("stream", ["speech", "feats"])
def test_the_preprocessors_stretch_is_planned_for(stream, corpus, tmp_path):
    config = configure(corpus, tmp_path)
    shapes = (tmp_path / "train/speech_shape").rename(
        tmp_path / f"train/{stream}_shape"
    )
    config["dataloader"]["train"]["iter_factory"]["batches"]["shape_files"] = [
        str(shapes)
    ]
    config["dataset"]["preprocessor"] |= {"data_aug_prob": 1.0}
    effects = [[1, "speed_perturb", {"factor": 0.5}]]
    config["dataset"]["preprocessor"]["train"] = {"data_aug_effects": effects}
    lengths = list(corpus.train.samples.values())
    peak = max(len(batch) * lengths[batch[0]] for batch in batches_of(config))
    assert 0.4 * CAP < peak <= CAP / 2


@pytest.mark.parametrize(
    "change, reason",
    [
        ({"shuffle_within_batch": True}, "shuffle_within_batch"),
        (
            {"_target_": "espnet2.iterators.chunk_iter_factory.ChunkIterFactory"},
            "Chunk",
        ),
    ],
)
def test_a_factory_that_regroups_is_refused(change, reason, corpus, tmp_path):
    config = configure(corpus, tmp_path)
    config["dataloader"]["train"]["iter_factory"] |= change
    with pytest.raises(BatchingError, match=reason):
        batches_of(config)


def test_a_sharded_dataset_is_refused(corpus, tmp_path):
    with pytest.raises(BatchingError, match="total_shards 4"):
        batches_of(configure(corpus, tmp_path), shards=4)


def test_per_gpu_may_not_contradict_batch_distribution(corpus, tmp_path):
    config = configure(corpus, tmp_path, "global", batch_conf={"per_gpu": True})
    with pytest.raises(BatchingError, match="batch_distribution is 'global'"):
        batches_of(config)
