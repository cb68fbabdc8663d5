#!/usr/bin/env python3
"""Times `quadrille compile` beside clang on the benchmark's kernels, or on the given files and options."""

import argparse
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
CLANG = ["clang-15", "-x", "cl", "-target", "spir", "-O2", "-emit-llvm", "-c"]
RUNS = 9


def measure(command: list[str]) -> tuple[float, float]:
    """The whole process's median milliseconds, and its peak megabytes."""
    times = []
    for _ in range(RUNS):
        started = time.perf_counter()
        subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
        times.append(time.perf_counter() - started)
    # A child of this process would inherit its peak.
    peak = subprocess.run(["/usr/bin/time", "-f", "%M", *command], capture_output=True, check=True).stderr.split()[-1]
    return statistics.median(times) * 1e3, int(peak) / 1024


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, default=sorted(HERE.glob("kernels/*.cl")))
    parser.add_argument("--quadrille", default=os.fspath(HERE.parent / "target/release/quadrille"))
    options, build_options = parser.parse_known_args()

    print("| Kernel | Quadrille, ms | MB | clang, ms | Times faster |\n|---|--:|--:|--:|--:|")
    ratios = []
    for file in options.files:
        arguments = [str(file), "-o", "-", *build_options]
        (own, peak), (peer, _) = (measure(tool + arguments) for tool in ([options.quadrille, "compile"], CLANG))
        ratios.append(peer / own)
        print(f"| `{file.stem}` | {own:.1f} | {peak:.0f} | {peer:.1f} | {ratios[-1]:.1f} |")
    print(f"| Geometric mean | | | | {statistics.geometric_mean(ratios):.1f} |")
    return 0


if __name__ == "__main__":
    sys.exit(main())
