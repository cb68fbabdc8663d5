#!/usr/bin/env python3
"""Runs piglit's execute tests from source, and through clang-15 and llvm-spirv-15, and lists where they differ.

Choose the driver with OCL_ICD_VENDORS. Exits 1 if a valid module gives another result than its source.
"""

import argparse
import collections
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

NOT_TRANSLATED = 77
INVALID = "invalid module"
# The translator does not know the reductions that LLVM's vectorisers make.
COMMAND = """cd "$SPIRV_DIR" &&
clang-15 -c -emit-llvm -target "$SPIRV_TARGET" "$SPIRV_LEVEL" -w -Xclang -no-opaque-pointers \
    -fno-vectorize -fno-slp-vectorize \
    -Xclang -cl-ext=-cl_khr_fp64,-cl_khr_fp16,-__opencl_c_fp64 $OPTIONS program.cl -o program.bc &&
llvm-spirv-15 program.bc -o program.spv"""


def outcome(root: Path, test: Path, variables: dict[str, str], verbose: bool) -> str:
    command = [root / "bin/cl-program-tester", test]
    try:
        run = subprocess.run(
            command,
            check=False,
            capture_output=True,
            errors="replace",
            timeout=300,
            cwd=root,
            env=os.environ | variables | {"QUADRILLE_CACHE": "0"},
        )
    except subprocess.TimeoutExpired:
        return "timeout"
    if verbose:
        print(run.stdout, run.stderr)
    if run.returncode == NOT_TRANSLATED:
        return "not translated"
    results = re.findall(r'PIGLIT: \{"result": "(\w+)"', run.stdout)
    return results[-1] if results and run.returncode >= 0 else "crash"


def is_valid(module: Path) -> bool:
    return subprocess.run(["spirv-val", module], check=False, capture_output=True).returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="^tests/cl/program/execute", help="regular expression on paths")
    parser.add_argument("--target", choices=["spir", "spir64"], default="spir")
    parser.add_argument("--levels", default="02", help="clang's optimisation levels, a digit each")
    parser.add_argument("--verbose", action="store_true", help="show piglit's output")
    options = parser.parse_args()
    root = next(Path("/usr/lib").glob("*/piglit"), None)
    if root is None:
        sys.exit("piglit is missing: apt-get install piglit")
    paths = (str(path.relative_to(root)) for path in root.rglob("*") if path.suffix in (".cl", ".program_test"))
    tests = sorted(path for path in paths if re.search(options.pattern, path))

    counts: collections.Counter[tuple[str, str]] = collections.Counter()
    with tempfile.TemporaryDirectory() as directory:
        shim = f"{directory}/shim.so"
        subprocess.run(["cc", "-shared", "-fPIC", Path(__file__).with_name("through_spirv.c"), "-o", shim], check=True)
        variables = {
            "LD_PRELOAD": shim,
            "SPIRV_DIR": directory,
            "SPIRV_COMMAND": COMMAND,
            "SPIRV_TARGET": options.target,
        }
        for test in tests:
            expected = outcome(root, root / test, {}, False)
            for level in options.levels if expected != "skip" else []:
                got = outcome(root, root / test, variables | {"SPIRV_LEVEL": f"-O{level}"}, options.verbose)
                if got == expected:
                    verdict = f"same ({got})"
                elif got == "not translated":
                    verdict = got
                else:
                    verdict = "different" if is_valid(Path(directory, "program.spv")) else INVALID
                counts[f"-O{level}", verdict] += 1
                if (got, expected) != ("pass", "pass"):
                    print(f"{verdict}\t-O{level}\t{test}: {expected} from source, {got} through SPIR-V", flush=True)
    for (level, verdict), count in sorted(counts.items()):
        print(f"{level}: {count} {verdict}")
    return int(not counts or any(verdict == "different" for _, verdict in counts))


if __name__ == "__main__":
    sys.exit(main())
