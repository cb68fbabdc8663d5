"""The quick clients again, on the emulated Pi 4 and 5. QUADRILLE_BOARD=pi5 pytest tests/clients runs them all there."""

import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent


@pytest.mark.parametrize(
    ("board", "files"),
    [("pi4", ["pyopencl", "floats", "half", "sub_groups"]), ("pi5", ["opencv", "images", "opencl_c_2"])],
)
def test_clients_pass(run, board, files):
    paths = [HERE / f"test_{name}.py" for name in files]
    run(sys.executable, "-m", "pytest", "--quiet", "-p", "no:cacheprovider", *paths, QUADRILLE_BOARD=board)


@pytest.mark.parametrize(("board", "seed"), [("pi4", "4"), ("pi5", "5")])
def test_piglit_programs_pass(run, board, seed):
    output = run(HERE.parent / "piglit/run.py", "--sample", "25", "--seed", seed, QUADRILLE_BOARD=board)
    assert output.count("pass\t") > 15, output
