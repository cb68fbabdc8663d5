#!/usr/bin/env python3
"""Runs Csmith's programs as kernels, and compares each work-item's checksum with gcc's.

Every work-item has its own copy of the program's variables, and starts some with other values, so that lanes diverge.
Seeds go to a Pi 3, 4 and 5 in turn. It needs Debian's csmith, libcsmith-dev and gcc.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

BOARDS = ("pi3b", "pi4", "pi5")
ITEMS = 24
INCLUDE = "-I/usr/include/csmith"
# OpenCL C has no bit-fields, and a union could show the size of a pointer.
CSMITH = """csmith --no-argc --no-bitfields --no-unions --no-packed-struct --no-consts --no-hash-value-printf --concise
    --max-funcs 5 --max-array-dim 2 --max-array-len-per-dim 5"""
# Not every program ends. One that takes the host longer than this is not run.
MAX_MICROSECONDS = 3000

PRELUDE = """
#ifdef __OPENCL_VERSION__
typedef char int8_t; typedef short int16_t; typedef int int32_t; typedef long int64_t;
typedef uchar uint8_t; typedef ushort uint16_t; typedef uint uint32_t; typedef ulong uint64_t;
#define INT8_MIN SCHAR_MIN
#define INT8_MAX SCHAR_MAX
#define UINT8_MAX UCHAR_MAX
#define INT16_MIN SHRT_MIN
#define INT16_MAX SHRT_MAX
#define UINT16_MAX USHRT_MAX
#define INT32_MIN INT_MIN
#define INT32_MAX INT_MAX
#define UINT32_MAX UINT_MAX
#define INT64_MIN LONG_MIN
#define INT64_MAX LONG_MAX
#define UINT64_MAX ULONG_MAX
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#define fabsf fabs
#define ldexpf ldexp
#else
#include <float.h>
#include <limits.h>
#include <math.h>
#include <stdint.h>
#endif
#define STATIC static
#define FUNC_NAME(name) (safe_##name)
#define UNDEFINED(otherwise) (otherwise)
#define LOG_INDEX
#define LOG_EXEC
#include "safe_math.h"
static uint32_t mix_in(uint32_t sum, uint64_t word) { return (sum * 31 + (uint32_t)word) ^ (uint32_t)(word >> 32); }
#define transparent_crc(word, name, shows) (sum = mix_in(sum, word))
static uint32_t nudge(uint32_t id, uint32_t variable) {
    uint32_t bits = (id * 0x9e3779b9u + variable) * 0x85ebca6bu;
    return id && bits >> 30 == 0 ? (bits ^ bits >> 15) >> (bits >> 25 & 31) : 0;
}
"""
ENTRY = f"""
#ifdef __OPENCL_VERSION__
kernel void k(global uint *out) {{ out[get_global_id(0)] = checksum(get_global_id(0)); }}
#else
#include <stdio.h>
#include <time.h>
int main(void) {{
    clock_t start = clock();
    for (uint32_t id = 0; id < {ITEMS}; id++) fwrite(&(uint32_t){{checksum(id)}}, 4, 1, stdout);
    return clock() - start > {MAX_MICROSECONDS};
}}
#endif
"""


def as_kernel(program: str) -> str:
    """Moves the program's variables into a struct that every function takes."""
    program = re.sub(r"(?<=[0-9A-F])(U?)LL\b", r"\1L", re.sub(".*(csmith\\.h|__undefined).*", "", program))
    program, main = program.split("int main")
    variable = re.compile(r"^(?:static )?([^(\n]*\b(g_\d+)[\[\]\d]*) = (.*);.*$", re.MULTILINE)
    heading, functions = re.split(r"(?=^static [^=\n]*\bfunc_1\(void\);)", program, maxsplit=1, flags=re.MULTILINE)
    variables = variable.findall(heading)
    members = "".join(f"{declaration};\n" for declaration, _, _ in variables)
    values = re.sub(r"\bg_\d+", r"all.\g<0>", "".join(f"{value},\n" for _, _, value in variables))
    integers = [name for declaration, name, _ in variables if re.fullmatch(r"u?int\d+_t g_\d+", declaration)]
    nudges = "".join(f"{name} ^= nudge(id, {index});\n" for index, name in enumerate(integers))
    run = main[main.index("func_1();") : main.index("platform_main_end")]

    def in_struct(code: str) -> str:
        code = re.sub(r"^(static [^=\n]*\bfunc_\d+)\(", r"\1 (struct Globals *globals, ", code, flags=re.MULTILINE)
        code = re.sub(r"\b(func_\d+)\(", r"\1(globals, ", code)
        return re.sub(r"\bg_\d+", r"globals->\g<0>", re.sub(r"globals, (void)?\)", "globals)", code))

    return f"""{PRELUDE}{variable.sub("", heading)}
struct Globals {{\nint unused;\n{members}}};
{in_struct(functions)}
static uint32_t checksum(uint32_t id) {{
struct Globals all = {{0,\n{values}}}, *globals = &all;
uint32_t sum = 0, i, j;
{in_struct(nudges + run)}
return sum;
}}{ENTRY}"""


def check(seed: int, quadrille: str, folder: Path) -> str:
    """Prints any failure."""
    program = subprocess.run(
        [*CSMITH.split(), "--seed", str(seed)], cwd=folder, capture_output=True, text=True, check=True
    )
    source, host, board = folder / "k.cl", folder / "host", BOARDS[seed % len(BOARDS)]
    source.write_text(as_kernel(program.stdout))
    subprocess.run(["gcc", "-w", INCLUDE, "-x", "c", source, "-o", host, "-lm"], check=True)
    expected = subprocess.run(["timeout", "0.1", host], capture_output=True, check=False)
    if expected.returncode:
        return "too long to run"
    command = [quadrille, "run", "--board", board, "-w", INCLUDE, str(source), f"zeros:{ITEMS}", "-o", "out=-"]
    environment = os.environ | {"QUADRILLE_CACHE": "0", "QUADRILLE_CHECK_LOADS": "0", "QUADRILLE_DEVICE": "emulator"}
    got = subprocess.run(command, env=environment, capture_output=True, check=False)
    if got.stdout != expected.stdout:
        print(f"seed {seed} on {board}: {got.stderr.decode().strip()[:500] or 'wrong result'}", flush=True)
        return "failed"
    checksums = {expected.stdout[at : at + 4] for at in range(0, len(expected.stdout), 4)}
    return "agree" if len(checksums) > 1 else "agree, with one checksum for all work-items"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("quadrille")
    parser.add_argument("first", type=int, help="the first seed")
    parser.add_argument("count", type=int, nargs="?", default=1)
    parser.add_argument("--keep", type=Path, help="a folder to work in, which then has the last kernel as k.cl")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        seeds = range(options.first, options.first + options.count)
        verdicts = Counter(
            check(seed, options.quadrille, (options.keep or Path(temporary)).resolve()) for seed in seeds
        )
    print("; ".join(f"{count} {verdict}" for verdict, count in verdicts.most_common()))
    return int("failed" in verdicts or "agree" not in verdicts)


if __name__ == "__main__":
    sys.exit(main())
