"""A short run of the call sequences in fuzz/."""

from pathlib import Path


def test_random_calls_agree_with_the_model(run):
    assert "100 sequences" in run(Path(__file__).parents[2] / "fuzz/calls.py", "0", "100")
