import re

import torch

from espnet_batching.memory import store
from support.processes import finish_all, start
from support.toy_models import Attention, Utterances, calibrate_as_rank, step_peaks


def test_all_ranks_get_one_result_that_suits_the_tightest(tmp_path):
    ranks = finish_all([start(calibrate_as_rank, rank, tmp_path) for rank in (0, 1)])
    (path,) = tmp_path.glob("*.json")
    result, _ = store.parse(path.read_bytes(), path)
    assert [re.search("RESULT (.*)", rank.log)[1] for rank in ranks] == 2 * [
        str(result)
    ]
    assert result.limit == 12 * 2**20
    assert result.parts["DDP buckets"] == result.parts["gradients"]
    model, utterances = Attention(), Utterances.draw(500)
    optimizer = torch.optim.SGD(model.parameters())
    peaks = step_peaks(model, optimizer, utterances, result.batches(utterances.lengths))
    assert 0.9 * result.limit < peaks.max() <= result.limit
