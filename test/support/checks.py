"""What the tests of several routes ask of a finished run."""


def mates(batches):
    """The pairs of keys that share a batch."""
    return {(a, b) for keys in batches for a in keys for b in keys if a < b}


def assert_kept_promises(run, train, valid, cap, streams=("speech", "text"), ranks=1):
    """Two epochs over the keys `train` and `valid`, with `cap` bins for each rank."""
    assert max(batch.bins(*streams) for batch in run.received) <= cap
    assert max(batch.bins(*streams) for batch in run.batches()) > 0.7 * cap
    for epoch in (1, 2):
        assert run.utterances("train", epoch) == sorted(train)
        assert run.utterances("valid", epoch) == sorted(valid)
    for phase in ("train", "valid"):
        steps = {len(run.keys(phase, e, r)) for e in (1, 2) for r in range(ranks)}
        assert len(steps) == 1
    for rank in range(ranks):
        assert run.utterances("train", 1, rank) == run.utterances("train", 2, rank)
        assert mates(run.keys("train", 1, rank)) != mates(run.keys("train", 2, rank))
    assert run.keys("valid", 1) == run.keys("valid", 2)


def assert_same_weights(one, other):
    import torch

    weights = [torch.load(path, weights_only=True) for path in (one, other)]
    torch.testing.assert_close(*weights, rtol=0, atol=0)


def assert_refused(run, *phrases):
    """The run stopped before the model saw a batch, and said all of this."""
    assert all(run.returncodes), run.log
    assert not run.received
    for phrase in phrases:
        assert phrase in run.log.strip().splitlines()[-1], run.log
