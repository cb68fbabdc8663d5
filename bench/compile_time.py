#!/usr/bin/env python3
"""Times `quadrille compile` beside clang on the benchmark's kernels, or on the given files, folders and options.

Files that either compiler refuses are left out.
"""

import argparse
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
CLANG = ["clang-15", "-x", "cl", "-target", "spir", "-O2", "-emit-llvm", "-c"]


def milliseconds(command: list[str]) -> float | None:
    """How long a user waits for it, if it succeeds."""
    start = time.perf_counter()
    status = subprocess.call(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    return None if status else (time.perf_counter() - start) * 1e3


def measure(commands: list[list[str]], runs: int) -> list[float] | None:
    """Each command's least time. They take turns, so that all meet the same load."""
    least = [float("inf")] * len(commands)
    for _ in range(runs):
        for index, command in enumerate(commands):
            taken = milliseconds(command)
            if taken is None:
                return None
            least[index] = min(least[index], taken)
    return least


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="*", type=Path, default=[HERE / "kernels"])
    parser.add_argument("--quadrille", default=os.fspath(HERE.parent / "target/release/quadrille"))
    parser.add_argument("--board", action="append", help="may be given several times [default: pi3b]")
    parser.add_argument("--runs", type=int, default=5, help="of which the quickest counts")
    options, build_options = parser.parse_known_args()
    boards = options.board or ["pi3b"]
    tools = [[options.quadrille, "compile", "--board", board] for board in boards] + [CLANG]
    files = [file for path in options.paths for file in (sorted(path.rglob("*.cl")) if path.is_dir() else [path])]

    print("File", *boards, "clang", sep="\t")
    rows = []
    for file in files:
        if times := measure([[*tool, str(file), "-o", "-", *build_options] for tool in tools], options.runs):
            rows.append(times)
            print(file, *(f"{taken:.1f}" for taken in times), sep="\t")
    if not rows:
        sys.exit("error: no file builds with both compilers")
    for index, board in enumerate(boards):
        own, ratios = [row[index] for row in rows], [row[-1] / row[index] for row in rows]
        print(
            f"{board}: {len(rows)} files take {min(own):.1f} to {max(own):.0f} ms, {statistics.geometric_mean(own):.1f}",
            f"in the geometric mean. That is {statistics.geometric_mean(ratios):.1f} times as fast as clang",
            f"({min(ratios):.2f} to {max(ratios):.1f}), and {sum(row[-1] for row in rows) / sum(own):.1f} in total.",
        )
    return 0


if __name__ == "__main__":
    sys.exit(main())
