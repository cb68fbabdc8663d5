#!/usr/bin/env python3
"""Runs the three suites on the emulated Pi 3, 4 and 5, and prints the figures of docs/speed.md.

Needs `cargo build --release`, numpy and pyopencl. Exits 1 if a result is wrong or has outgrown counts.tsv.
"""

import argparse
import csv
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).resolve().parent
COUNTS = HERE / "counts.tsv"
SUITES = {"base": HERE, "more": HERE / "more", "large": HERE / "large"}
FLOATS = ("ieee", "native")
# Each board's QPUs and MHz, and its published copy rate in GB/s.
V3D_BOARDS = {"pi4": (8, 500, 2.42), "pi5": (12, 960, 4.14)}
SETUPS = {floats: {"QUADRILLE_FLOATS": floats} for floats in FLOATS} | {b: {"QUADRILLE_BOARD": b} for b in V3D_BOARDS}
# The large matrices of the Pi 4 and 5 are 512 wide.
V3D_LARGE_SCALE = 4
FLOPS16_FLOPS = 4 * 3072 * 256 * 8
SLOTS_A_MILLISECOND = 75_000
FLOPS_A_SLOT = 12 * 16 * 2
# A published memcpy in the GPU's memory on a Pi 3, and the inputs and outputs of the large launches.
MEBIBYTES_A_MILLISECOND = 0.268
TRANSFERRED_MEBIBYTES = {"add": 12, "reduce": 4, "sgemm": 0.75, "sgemm_tiled": 0.75}
# The model is exact, but a harmless change can move a cache conflict.
ALLOWED_GROWTH = 1.02


class Count(NamedTuple):
    instructions: int
    slots: int
    floor: int = 0


Counts = dict[str, Count]
Results = dict[tuple[str, str], Counts]


def run_suite(folder: Path, setup: str, library: Path) -> Counts:
    with tempfile.NamedTemporaryFile("r") as stats:
        settings = {"OCL_ICD_VENDORS": str(library), "QUADRILLE_DEVICE": "emulator", "QUADRILLE_STATS": stats.name}
        settings |= {"QUADRILLE_BOARD": "pi3b", "QUADRILLE_CACHE": "0"} | SETUPS[setup]
        scale = V3D_LARGE_SCALE if setup in V3D_BOARDS and folder == SUITES["large"] else 1
        command = [sys.executable, str(HERE / "run.py"), "--suite", str(folder), "--scale", str(scale)]
        run = subprocess.run(command, env=os.environ | settings, stdout=subprocess.PIPE, text=True, check=False)
        if run.returncode != 0:
            sys.exit(run.stdout)
        launches = [json.loads(line) for line in stats]
    return {
        launch["kernel"]: Count(
            launch["instructions"], launch["slots"], max(launch["dram_slots"], launch["instructions"] // 12)
        )
        for launch in launches
    }


def read_table(path: Path) -> list[dict[str, str]]:
    with path.open() as file:
        return list(csv.DictReader(file, delimiter="\t"))


def print_suite(ieee: Counts, native: Counts, peers: Counts) -> None:
    print("\n| Kernel | Slots | Floor | Native slots | Floor |" + " VC4C's slots |" * bool(peers))
    print("|---|" + "--:|" * (5 if peers else 4))
    for name in ieee:
        cells = [f"{own.slots:,} | {own.floor / own.slots:.0%}" for own in (ieee[name], native[name])]
        if peers:
            cells.append(f"{peers[name].slots:,}" if name in peers else "fails")
        print(f"| `{name}` | {' | '.join(cells)} |")
    print(f"\nIEEE floats take {statistics.geometric_mean(ieee[k].slots / native[k].slots for k in ieee):.2f} times.")
    for floats, counts in zip(FLOATS, (ieee, native)) if peers else ():
        means = [statistics.geometric_mean(peers[name][i] / counts[name][i] for name in peers) for i in (0, 1)]
        print(f"VC4C against {floats}: {means[0]:.1f} times the instructions, {means[1]:.1f} times the slots.")


def print_large(modes: list[Counts]) -> None:
    def row(name: str, figure: Callable[[Counts], str], transfers: str = "") -> None:
        print(f"| `{name}` | {' | '.join(map(figure, modes))} | {transfers} |")

    def milliseconds(name: str) -> Callable[[Counts], str]:
        return lambda counts: f"{counts[name].slots / SLOTS_A_MILLISECOND:.1f} ms"

    def share_of_peak(name: str) -> Callable[[Counts], str]:
        return lambda counts: f"{FLOPS16_FLOPS / FLOPS_A_SLOT / counts[name].slots:.1%} of peak"

    print("\n| Launch | IEEE | Native | Transfers add |\n|---|--:|--:|--:|")
    for name, mebibytes in TRANSFERRED_MEBIBYTES.items():
        row(name, milliseconds(name), f"{mebibytes / MEBIBYTES_A_MILLISECOND:.0f} ms")
    for name in ("flops16", "flops1"):
        row(name, share_of_peak(name))
    row("pressure", lambda counts: f"{(counts['pressure'].slots / 96) / (counts['pressure40'].slots / 40):.2f}")


def print_beside_mesa(suite: str, results: Results) -> None:
    mesa = {row["kernel"]: row for row in read_table(HERE / "mesa.tsv") if row["suite"] == suite}
    columns = [(board, measure) for board in V3D_BOARDS for measure in ("instructions", "slots")]
    shares: dict[tuple[str, str], list[float]] = {column: [] for column in columns}
    print("\n| Kernel | " + " | ".join(f"Pi {board[2]} {measure}" for board, measure in columns) + " |")
    print("|---|" + "--:|" * len(columns))
    for name, row in mesa.items():
        cells = []
        for board, measure in columns:
            own, peer = getattr(results[suite, board][name], measure), row[f"{board}_{measure}"]
            cells.append(f"{own:,} ({own / int(peer):.2f})" if peer else f"{own:,}")
            shares[board, measure] += [own / int(peer)] if peer else []
        print(f"| `{name}` | {' | '.join(cells)} |")
    means = (f"({statistics.geometric_mean(shares[column]):.2f})" for column in columns)
    print(f"| Geometric mean | {' | '.join(means)} |")


def print_large_v3d(results: Results) -> None:
    print("\n| Board | `flops16` | The same in scalars | Add of 2²⁰ floats | `sgemm` | `sgemm_tiled` |")
    print("|---|" + "--:|" * 5)
    for board, (qpus, mhz, copy_rate) in V3D_BOARDS.items():
        nanoseconds = {name: count.slots * 4e3 / mhz for name, count in results["large", board].items()}
        peak, moved = qpus * 16 * 2 * mhz / 4e3, TRANSFERRED_MEBIBYTES["add"] * 2**20 / nanoseconds["add"]
        cells = [f"{FLOPS16_FLOPS / nanoseconds[name] / peak:.0%} of peak" for name in ("flops16", "flops1")]
        cells.append(f"{nanoseconds['add'] / 1e6:.2f} ms, {moved / (2 * copy_rate):.0%} of a copy's rate")
        cells += [f"{2 * 512**3 / nanoseconds[name]:.1f} GFLOPS" for name in ("sgemm", "sgemm_tiled")]
        print(f"| Pi {board[2]} | {' | '.join(cells)} |")


def print_tables(results: Results) -> None:
    rows = (row for row in read_table(HERE / "peers.tsv") if row["vc4c_slots"])
    peers = {row["kernel"]: Count(int(row["vc4c_instructions"]), int(row["vc4c_slots"])) for row in rows}
    print_suite(results["base", "ieee"], results["base", "native"], peers)
    print_large([results["large", floats] for floats in FLOATS])
    print_suite(results["more", "ieee"], results["more", "native"], {})
    print_beside_mesa("base", results)
    print_beside_mesa("more", results)
    print_large_v3d(results)


def regressions(results: Results) -> list[str]:
    recorded = {(row["suite"], row["setup"], row["kernel"]): row for row in read_table(COUNTS)}
    problems = []
    for run, counts in results.items():
        for name, count in counts.items():
            row = recorded.get((*run, name), {})
            for column, found in (("instructions", count.instructions), ("slots", count.slots)):
                if found > int(row.get(column, 0)) * ALLOWED_GROWTH:
                    problems.append(f"{name} in {run}: {found} {column}, and {COUNTS.name} has {row.get(column)}")
    return problems


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--library", type=Path, default=HERE.parent / "target/release/libquadrille_opencl.so")
    parser.add_argument("--record", action="store_true", help=f"write the counts to {COUNTS.name}")
    parser.add_argument("--setup", action="append", choices=SETUPS, help="only check this one, and print no table")
    options = parser.parse_args()

    runs = [(suite, setup) for setup in options.setup or SETUPS for suite in SUITES]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        counts = pool.map(lambda run: run_suite(SUITES[run[0]], run[1], options.library.resolve()), runs)
        results = dict(zip(runs, counts))
    if not options.setup:
        print_tables(results)
    if options.record and not options.setup:
        records = [(*run, name, c.instructions, c.slots) for run in runs for name, c in results[run].items()]
        lines = [("suite", "setup", "kernel", "instructions", "slots"), *records]
        COUNTS.write_text("".join("\t".join(map(str, line)) + "\n" for line in lines))
    problems = regressions(results)
    print(*problems, sep="\n", file=sys.stderr)
    return int(bool(problems))


if __name__ == "__main__":
    sys.exit(main())
