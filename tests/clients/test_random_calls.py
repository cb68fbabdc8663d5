"""A short run of the call sequences in fuzz/."""

from pathlib import Path

import pytest


@pytest.mark.parametrize(("device", "count"), [("emulator", "100"), ("opencl", "4")])
def test_random_calls_agree_with_the_model(run, device, count):
    output = run(Path(__file__).parents[2] / "fuzz/calls.py", "0", count, QUADRILLE_DEVICE=device)
    assert f"{count} sequences" in output
