"""Runs operations of unmodified libraries on the emulator, checks them, and prints modelled times beside floors.

Usage: PYTHONPATH=bench python -m libraries [PATTERN...]. It needs `cargo build --release`, the packages of
tests/requirements.txt and of requirements.txt here, and Debian's libclblast1 and libclfft2.
"""

import argparse
import csv
import fnmatch
import gc
import importlib
import json
import os
import statistics
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from .operation import Operation, reseed

HERE = Path(__file__).resolve().parent
RESULTS = HERE / "results.tsv"
LIBRARIES = ("opencv", "tinygrad", "clblast", "clfft", "pyopencl")
COLUMNS = ("floor", "release", "native", "ieee")
SLOTS_A_MILLISECOND = 75_000


def milliseconds(launch: dict[str, Any]) -> float:
    return float(launch["slots"] + launch["launch_slots"]) / SLOTS_A_MILLISECOND


def measure(operation: Operation, stats: Path) -> tuple[list[dict[str, Any]], float]:
    """Its launches and its floor."""
    stats.write_text("")
    got = operation.run()
    launches = [json.loads(line) for line in stats.read_text().splitlines()]
    if not launches:
        raise RuntimeError("it did not use the device")
    if not operation.is_right(got):
        raise RuntimeError("the result is wrong")
    return launches, operation.floor(np.asarray(got).nbytes)


def print_kernels(launches: list[dict[str, Any]]) -> None:
    for kernel in dict.fromkeys(launch["kernel"] for launch in launches):
        own = [launch for launch in launches if launch["kernel"] == kernel]
        slowest = max(own, key=milliseconds)
        shares = {"issue": slowest["instructions"], **slowest["stalls"]}
        shares = {cause: slots / slowest["slots"] / 12 for cause, slots in shares.items()}
        print(
            f"    {kernel} x{len(own)}: {sum(map(milliseconds, own)):.2f} ms, {slowest['batches']}x{slowest['lanes']},",
            f"{slowest['code_words']} words, {slowest['spills']} spills;",
            ", ".join(f"{cause} {share:.0%}" for cause, share in shares.items() if share >= 0.05),
        )


def print_means(rows: list[dict[str, str]]) -> None:
    """The table of docs/speed.md."""

    def mean(own: list[dict[str, str]], slow: str, fast: str) -> str:
        ratios = [float(row[slow]) / float(row[fast]) for row in own if row.get(slow) and row.get(fast)]
        return f"{statistics.geometric_mean(ratios):.1f}" if ratios else ""

    print("\n| Library | Operations | Release / native | Release / IEEE | Native / floor |\n|---|--:|--:|--:|--:|")
    for library in (*LIBRARIES, ""):
        if own := [row for row in rows if row["operation"].startswith(library)]:
            means = (mean(own, "release", "native"), mean(own, "release", "ieee"), mean(own, "native", "floor"))
            print(f"| {library or 'All'} | {len(own)} | {' | '.join(means)} |")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], help="such as 'opencv.*'")
    parser.add_argument("--library", type=Path, default=HERE.parents[1] / "target/release/libquadrille_opencl.so")
    parser.add_argument("--column", choices=COLUMNS[1:], default="native", help="the floats, or that it is the release")
    parser.add_argument("--kernels", action="store_true", help="show each kernel's time, and what the QPUs wait for")
    parser.add_argument("--record", action="store_true", help=f"write the column to {RESULTS.name}")
    options = parser.parse_args()

    with RESULTS.open() as file:
        table = {row["operation"]: row for row in csv.DictReader(file, delimiter="\t")}
    rows, failures = [], 0
    with tempfile.TemporaryDirectory() as folder:
        stats = Path(folder, "stats")
        os.environ.update(OCL_ICD_VENDORS=str(options.library.resolve()), XDG_CACHE_HOME=folder)
        os.environ.update(QUADRILLE_DEVICE="emulator", QUADRILLE_STATS=str(stats), QUADRILLE_CACHE="0")
        os.environ.update(QUADRILLE_FLOATS="ieee" if options.column == "ieee" else "native", QUADRILLE_CHECK_LOADS="0")
        for library in LIBRARIES:
            for short, make in importlib.import_module(f"{__package__}.with_{library}").OPERATIONS.items():
                name = f"{library}.{short}"
                if not any(fnmatch.fnmatch(name, pattern) for pattern in options.patterns):
                    continue
                rows.append(row := table.setdefault(name, {"operation": name}))
                reseed()
                gc.collect()  # Where a buffer lies decides its cache conflicts.
                try:
                    launches, floor = measure(make(), stats)
                except Exception as error:  # noqa: BLE001 - each library has errors of its own
                    print(f"{name:28} fails: {error}", flush=True)
                    row[options.column], failures = "", failures + 1
                    continue
                row.update({"floor": f"{floor:.2f}", options.column: f"{sum(map(milliseconds, launches)):.2f}"})
                print(f"{name:28}", *(f"{column} {row.get(column) or '-':>8}" for column in COLUMNS), flush=True)
                if options.kernels:
                    print_kernels(launches)
    print_means(rows)
    if options.record:
        with RESULTS.open("w") as file:
            writer = csv.DictWriter(file, ("operation", *COLUMNS), delimiter="\t", lineterminator="\n")
            writer.writeheader()
            writer.writerows(table.values())
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
