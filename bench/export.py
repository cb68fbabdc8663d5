#!/usr/bin/env python3
"""Prints the benchmark's launches and the bounds of their results as JSON, for the tests that are written in Rust."""

import json
import runpy
import sys
from pathlib import Path
from typing import Any

import numpy as np
from launch import Launch

HERE = Path(__file__).resolve().parent


def describe(path: Path, launch: Launch) -> dict[str, Any]:
    return {
        "name": path.stem,
        "source": path.read_text(),
        "args": [{"buffer" if np.ndim(arg) else "value": list(arg.tobytes())} for arg in launch.args],
        "global": launch.size,
        "local": launch.local,
        "element": launch.args[0].dtype.name,
        "bounds": np.stack(launch.bounds(), axis=1).tolist(),
        "outliers": launch.outliers,
    }


if __name__ == "__main__":
    cases = runpy.run_path(str(HERE / "cases.py"))
    kernels = sorted(HERE.glob("kernels/*.cl"))
    json.dump([describe(path, cases[path.stem](np.random.default_rng(1), 1)) for path in kernels], sys.stdout)
