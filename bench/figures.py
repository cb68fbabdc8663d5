#!/usr/bin/env python3
"""Runs the three suites on the emulator, prints the figures of docs/speed.md, and checks them against counts.tsv.

Needs `cargo build --release`, numpy and pyopencl. Exits 1 if a result is wrong or a count has grown.
"""

import argparse
import csv
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).resolve().parent
COUNTS = HERE / "counts.tsv"
SUITES = {"base": HERE, "more": HERE / "more", "large": HERE / "large"}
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


def run_suite(folder: Path, library: Path) -> dict[str, Count]:
    with tempfile.NamedTemporaryFile("r") as stats:
        settings = {"OCL_ICD_VENDORS": str(library), "QUADRILLE_DEVICE": "emulator", "QUADRILLE_STATS": stats.name}
        command = [sys.executable, str(HERE / "run.py"), "--suite", str(folder)]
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


def print_suite(counts: dict[str, Count], peers: dict[str, Count]) -> None:
    print("\n| Kernel | Instructions | Slots | Floor |" + " Fewer instructions | Fewer slots |" * bool(peers))
    print("|---|" + "--:|" * (5 if peers else 3))
    for name, own in counts.items():
        row = f"| `{name}` | {own.instructions:,} | {own.slots:,} | {own.floor / own.slots:.0%} |"
        if peer := peers.get(name):
            row += f" {peer.instructions / own.instructions:.1f}× | {peer.slots / own.slots:.1f}× |"
        elif peers:
            row += " VC4C fails | |"
        print(row)
    if peers:
        means = [statistics.geometric_mean(peers[name][i] / counts[name][i] for name in peers) for i in (0, 1)]
        print(f"| Geometric mean | | | | {means[0]:.1f}× | {means[1]:.1f}× |")


def print_large(counts: dict[str, Count]) -> None:
    print("\n| Launch | Figure |\n|---|--:|")
    for name, mebibytes in TRANSFERRED_MEBIBYTES.items():
        kernel = counts[name].slots / SLOTS_A_MILLISECOND
        print(f"| `{name}` | {kernel:.1f} ms; {kernel + mebibytes / MEBIBYTES_A_MILLISECOND:.0f} with transfers |")
    for name in ("flops16", "flops1"):
        print(f"| `{name}` | {4 * 3072 * 256 * 8 / FLOPS_A_SLOT / counts[name].slots:.1%} of peak |")
    ratio = (counts["pressure"].slots / 96) / (counts["pressure40"].slots / 40)
    print(f"| `pressure` | {ratio:.2f} times the slots an operation of `pressure40` |")


def regressions(results: dict[str, dict[str, Count]]) -> list[str]:
    recorded = {(row["suite"], row["kernel"]): row for row in read_table(COUNTS)}
    problems = []
    for suite, counts in results.items():
        for name, count in counts.items():
            row = recorded.get((suite, name), {})
            for column, found in (("instructions", count.instructions), ("slots", count.slots)):
                if found > int(row.get(column, 0)) * ALLOWED_GROWTH:
                    problems.append(f"{suite}/{name}: {found} {column}, and {COUNTS.name} has {row.get(column)}")
    return problems


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--library", type=Path, default=HERE.parent / "target/release/libquadrille_opencl.so")
    parser.add_argument("--record", action="store_true", help=f"write the counts to {COUNTS.name}")
    options = parser.parse_args()

    results = {suite: run_suite(folder, options.library.resolve()) for suite, folder in SUITES.items()}
    rows = (row for row in read_table(HERE / "peers.tsv") if row["vc4c_slots"])
    print_suite(results["base"], {r["kernel"]: Count(int(r["vc4c_instructions"]), int(r["vc4c_slots"])) for r in rows})
    print_large(results["large"])
    print_suite(results["more"], {})
    if options.record:
        lines = [f"{s}\t{name}\t{c.instructions}\t{c.slots}\n" for s in results for name, c in results[s].items()]
        COUNTS.write_text("suite\tkernel\tinstructions\tslots\n" + "".join(lines))
    problems = regressions(results)
    print(*problems, sep="\n", file=sys.stderr)
    return int(bool(problems))


if __name__ == "__main__":
    sys.exit(main())
