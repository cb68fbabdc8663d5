#!/usr/bin/env python3
"""Runs Debian's piglit OpenCL program tests on the first device of the first platform and prints one line a test.

Choose the driver with OCL_ICD_VENDORS. Exits 1 if any test crashes, runs out of time, or fails in a way that
exceptions.toml does not list.
"""

import argparse
import collections
import os
import random
import re
import subprocess
import sys
import tomllib
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

ROOT = next(Path("/usr/lib").glob("*/piglit"), None)
EXCEPTIONS = tomllib.loads((Path(__file__).parent / "exceptions.toml").read_text())


def outcome(root: Path, test: Path, seconds: float) -> str:
    command = [root / "bin/cl-program-tester", test]
    try:
        env = os.environ | {"QUADRILLE_CACHE": "0"}
        run = subprocess.run(
            command, check=False, capture_output=True, errors="replace", timeout=seconds, cwd=root, env=env
        )
    except subprocess.TimeoutExpired:
        return "timeout"
    results = re.findall(r'PIGLIT: \{"result": "(\w+)"', run.stdout)
    if not results or run.returncode < 0:
        return "crash"
    if results[-1] == "fail" and test.name in EXCEPTIONS:
        complaints = re.findall(r"^(?:Expecting|error:|quadrille:).*", run.stdout + run.stderr, re.MULTILINE)
        if complaints and all(re.search(EXCEPTIONS[test.name]["symptom"], line) for line in complaints):
            return "excepted"
    return results[-1]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="regular expression on the test's path")
    parser.add_argument("--sample", type=int, help="run this many, drawn with --seed")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=60, help="limit for one test")
    options = parser.parse_args()
    if ROOT is None:
        sys.exit("piglit is missing: apt-get install piglit")

    files = sorted(path for top in ("tests/cl", "generated_tests/cl") for path in (ROOT / top).rglob("*"))
    tests = [
        path for path in files if path.suffix in (".cl", ".program_test") and re.search(options.pattern, str(path))
    ]
    if not tests:
        sys.exit(f"no test matches {options.pattern!r}")
    if options.sample:
        tests = random.Random(options.seed).sample(tests, min(options.sample, len(tests)))
    counts: collections.Counter[str] = collections.Counter()
    with ThreadPoolExecutor(2) as pool:
        for test, result in zip(tests, pool.map(partial(outcome, ROOT, seconds=options.seconds), tests)):
            counts[result] += 1
            print(f"{result}\t{test.relative_to(ROOT)}", flush=True)
    print(", ".join(f"{n} {result}" for result, n in counts.most_common()))
    return int(counts["pass"] == 0 or any(counts[bad] for bad in ("fail", "crash", "timeout")))


if __name__ == "__main__":
    sys.exit(main())
