import re
import subprocess
import sys

import numpy as np
import pytest
import torch

from espnet_batching.errors import BatchingError
from espnet_batching.memory import calibrate
from espnet_batching.memory.rehearsal import Rehearsal
from support import toy_models
from support.live_tensors import LiveTensors
from support.toy_models import Attention, Framewise, Joint, Utterances, step_peaks

UTTERANCES = Utterances.draw(1200)
MIB = 2**20


def run(model, limit, utterances=UTTERANCES, **options):
    return calibrate(model, utterances.make_batch, utterances.lengths, limit, **options)


def shares_of_limit(model, limit, accumulate=1):
    optimizer = torch.optim.Adam(model.parameters())
    result = run(model, limit, optimizers=[optimizer], accumulate=accumulate > 1)
    batches = result.batches(UTTERANCES.lengths, seed=5)
    assert sorted(sum(batches, [])) == list(range(1200))
    return result, step_peaks(model, optimizer, UTTERANCES, batches, accumulate) / limit


@pytest.mark.parametrize(
    ("kind", "limit"), [(Framewise, 6), (Attention, 18), (Joint, 36)]
)
def test_no_step_is_over_the_limit_and_the_median_step_is_near_it(kind, limit):
    result, shares = shares_of_limit(kind(), limit * MIB)
    assert result.described
    assert shares.max() <= 1
    assert np.median(shares) >= 0.85
    assert shares.max() * limit * MIB == pytest.approx(result.predicted, rel=0.03)


@pytest.mark.parametrize("accumulate", [1, 3])
def test_weights_gradients_and_the_optimisers_state_count(accumulate):
    model = Framewise()
    model.large = torch.nn.Parameter(torch.zeros(4, 2**17))
    model.extra = lambda *_: model.large.sum()
    result, shares = shares_of_limit(model, 14 * MIB, accumulate)
    assert result.parts["optimiser state"] >= 2 * result.parts["weights"] >= 4 * MIB
    assert 0.9 < shares.max() <= 1


@pytest.mark.parametrize("kind", [toy_models.Contrastive, toy_models.Blockwise])
def test_a_model_that_the_terms_cannot_describe_gets_a_safe_plan(kind, caplog):
    result, shares = shares_of_limit(kind(), 16 * MIB)
    assert not result.described
    assert "cannot describe" in caplog.text
    assert 0.5 < shares.max() <= 1


@pytest.mark.parametrize(("kind", "limit"), [(Attention, 3), (Joint, 8), (Joint, 40)])
def test_probing_stays_under_the_limit(kind, limit):
    model = kind()
    with LiveTensors().count(*model.parameters()) as live:
        run(model, limit * MIB, optimizers=[torch.optim.Adam(model.parameters())])
    assert 0.7 * limit * MIB < live.peak <= limit * MIB


def test_a_device_that_runs_out_of_memory_early_tightens_the_plan():
    class Crowded(Framewise):
        def extra(self, hidden, text):
            if hidden.shape[0] * hidden.shape[1] > 2500:
                raise torch.OutOfMemoryError
            return 0

    _, shares = shares_of_limit(Crowded(), 6 * MIB)
    assert 0.3 < shares.max() < 0.7


class Remembering(Framewise):
    """Keeps results in an attribute, as ESPnet's attention keeps its weights."""

    room = None

    def extra(self, hidden, text):
        self.weights = hidden.repeat(1, 1, 8).softmax(-1)
        if self.room and hidden.shape[0] * hidden.shape[1] > self.room:
            raise torch.OutOfMemoryError
        return 0


def test_what_a_model_keeps_counts_during_the_update():
    model = Remembering()
    model.large = torch.nn.ParameterList(torch.zeros(2**16) for _ in range(16))
    extra = model.extra
    model.extra = lambda *given: extra(*given) + sum(w.sum() for w in model.large)
    optimizer = torch.optim.Adam(model.parameters(), foreach=True)
    batches = run(model, 22 * MIB, optimizers=optimizer).batches(UTTERANCES.lengths)
    peaks = step_peaks(model, optimizer, UTTERANCES, batches)
    assert 20 * MIB < peaks.max() <= 22 * MIB


def test_a_pass_that_ran_out_of_memory_leaves_no_graph():
    model = Remembering()
    model.room = 1
    rehearsal = Rehearsal(model, lambda batch: model(**batch))
    assert rehearsal.step(UTTERANCES.make_batch([0, 1])) == np.inf
    assert model.weights is None


def test_an_utterance_that_cannot_fit_is_named_with_a_limit_that_would_do():
    model, (speech, text) = Joint(), UTTERANCES.lengths.values()
    with LiveTensors() as live, pytest.raises(BatchingError) as error:
        run(model, "3MiB")
    assert live.peak <= 3 * MIB
    row, enough = re.search(r"utterance (\d+).* to (\d+)", str(error.value)).groups()
    assert speech[int(row)] * text[int(row)] > 0.98 * (speech * text).max()
    assert run(model, enough).predicted > 0.9 * int(enough)


def test_a_limit_too_small_for_the_model_gives_the_bytes_needed():
    model = Framewise(hidden=512)
    with pytest.raises(BatchingError, match=r"weights 1.04 MiB.* needs 6\.\d+ MiB"):
        run(model, "2MiB", optimizers=[torch.optim.Adam(model.parameters())])


def test_the_loss_function_sets_the_precision():
    model = Framewise()

    def half(batch):
        with torch.autocast("cpu", torch.bfloat16):
            return model(**batch)

    costs = [run(model, "6MiB", loss=loss).cost([200, 9]) for loss in (None, half)]
    assert costs[1] < 0.7 * costs[0]


def test_the_callers_profiler_and_no_grad_change_nothing():
    model = Framewise()
    with torch.profiler.profile(), torch.no_grad():
        result = run(model, "6MiB")
    plain = run(model, "6MiB")
    assert result.cost([200, 9]) == pytest.approx(plain.cost([200, 9]), rel=0.01)


@pytest.mark.parametrize("lengths", [[40], [40] * 50, [1, 2, 3], [0, 5, 5, 90]])
def test_tiny_and_uniform_corpora_are_planned(lengths):
    utterances = Utterances({"speech": np.add(lengths, 1), "text": np.array(lengths)})
    result = run(Framewise(), "1MiB", utterances)
    assert sum(map(len, result.batches(utterances.lengths))) == len(lengths)


@pytest.mark.parametrize(
    ("lengths", "message"),
    [
        ([1, 2], "must map"),
        ({"speech": []}, "one or more whole numbers"),
        ({"speech": [1.5]}, "one or more whole numbers"),
        ({"speech": [-1]}, "none negative"),
        ({"speech": [1], "text": [1, 2]}, "differ in their counts"),
    ],
)
def test_bad_lengths_are_refused(lengths, message):
    with pytest.raises(BatchingError, match=message):
        calibrate(Framewise(), UTTERANCES.make_batch, lengths, "1MiB")


def test_lazy_parameters_are_refused():
    with pytest.raises(BatchingError, match="lazy"):
        run(torch.nn.LazyLinear(4), "1MiB")


def test_it_imports_neither_espnet_nor_its_dependencies():
    code = "import sys, espnet_batching.memory; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "torch" in modules
    assert not {"espnet2", "pyarrow", "typeguard", "scipy", "numba"} & set(modules)
