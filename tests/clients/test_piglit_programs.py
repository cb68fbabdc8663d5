"""A sample of piglit's program tests. tests/piglit/run.py alone runs them all."""

from pathlib import Path


def test_a_sample_passes(run):
    output = run(Path(__file__).parents[1] / "piglit/run.py", "--sample", "150")
    assert output.count("pass\t") > 100, output
