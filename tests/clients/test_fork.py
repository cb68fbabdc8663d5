"""Children of `fork`, through the loader."""

from pathlib import Path

import pytest


@pytest.mark.parametrize("device", ["emulator", "interpreter", "opencl"])
def test_a_child_gets_its_own_device_or_an_error(run, device):
    output = run(Path(__file__).parent / "programs/forks.py", QUADRILLE_DEVICE=device)
    totals = ["DEVICE_NOT_AVAILABLE"] * 3 if device == "opencl" else [64, 128, 192]
    assert output.count(f"children: {totals}") == 2, output
    assert "inherited: INVALID_MEM_OBJECT" in output and "create a new context" in output, output
    assert "child's status: 0\nparent: 320" in output and "WARNING" not in output, output
