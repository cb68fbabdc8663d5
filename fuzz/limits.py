"""Compiles huge, deep and explosive kernels. Each must build, for at most 13 times the cost of a tenth of it, or be
refused quickly with the name of a limit.

python3 fuzz/limits.py target/release/quadrille [-t TARGET] [--board BOARD] [--runs N] [SHAPE...]
"""

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

REFUSAL_SECONDS, REFUSAL_MEGABYTES = 2, 256
BUILD_SECONDS = 20
MOST_GROWTH = 13
# Each line of these asks for twice the code, so only the limit on inlining bounds them.
EXPONENTIAL = {"forced_doubling"}


def kernel(body: str, before: str = "") -> str:
    start = "uint i = get_global_id(0), x = in[i];"
    return f"{before}\nkernel void k(global uint *out, global const uint *in) {{ {start}\n{body}\nout[i] = x; }}\n"


def each(count: int, line: Callable[[int], str]) -> str:
    return "\n".join(map(line, range(count)))


def calls(count: int, leaf: str, body: str, attribute: str = "") -> str:
    """A chain of functions, in whose bodies `F` is the one before."""
    chain = each(count, lambda n: f"{attribute} uint f{n + 1}(uint x) {{ return {body.replace('F', f'f{n}')}; }}")
    return kernel(f"x = f{count}(x);", f"uint f0(uint x) {{ {leaf} return x * x + 1; }}\n{chain}")


def nested_loops(depth: int, bound: str, pragma: str = "") -> str:
    heads = each(depth, lambda n: f"{pragma}\nfor (uint j{n} = 0; j{n} < {bound}; j{n}++) {{ x += j{n};")
    return kernel(heads + "x = x * x + 1;" + "}" * depth)


def with_variables(count: int, body: str) -> str:
    """A loop round `body`, which changes the variables v0, v1 and so on. All are read afterwards."""
    loop = f"for (uint j = 0; j < in[0]; j++) {{ {body} }}"
    return kernel(each(count, lambda n: f"uint v{n} = 0;") + loop + each(count, lambda n: f"x = x * 3 + v{n};"))


# Each shape's size, and its source at any size.
SHAPES: dict[str, tuple[int, Callable[[int], str]]] = {
    "source": (5_000_000, lambda size: kernel("x++;" * size)),
    "tokens": (2_000_000, lambda size: kernel("x++;" * size)),
    "self_include": (2, lambda size: "#include __FILE__\n" * size),
    "macro_doubling": (
        40,
        lambda size: kernel(f"M{size}", "#define M0 x++;\n" + each(size, lambda n: f"#define M{n + 1} M{n} M{n}")),
    ),
    "macro_arguments": (60, lambda size: kernel("x = " + "D(" * size + "x" + ")" * size + ";", "#define D(a) a + a")),
    "parentheses": (100_000, lambda size: kernel("x = " + "(" * size + "x" + ")" * size + ";")),
    "blocks": (100_000, lambda size: kernel("{" * size + "}" * size)),
    "long_sum": (100_000, lambda size: kernel("x = x" + " * x + i" * size + ";")),
    "struct_doubling": (
        60,
        lambda size: kernel(
            f"S{size} s = {{x}}; x += sizeof s;",
            "typedef uint S0;" + each(size, lambda n: f"typedef struct {{ S{n} a, b; }} S{n + 1};"),
        ),
    ),
    "chain": (5000, lambda size: kernel(each(size, lambda n: f"x = (x ^ {n}) + (x >> 3);"))),
    "loads": (2000, lambda size: kernel(each(size, lambda n: f"x += in[i + {n}];"))),
    "stores": (1000, lambda size: kernel(each(size, lambda n: f"out[i * 1000 + {n}] = x + in[{n}];"))),
    "live_values": (
        1500,
        lambda size: kernel(
            each(size, lambda n: f"uint v{n} = x = x ^ (x >> 3) + {n};") + each(size, lambda n: f"x += x ^ v{n};")
        ),
    ),
    "branches": (1000, lambda size: kernel(each(size, lambda n: f"if (x & {n}) x += in[x];"))),
    "nested_branches": (
        400,
        lambda size: kernel(each(size, lambda n: f"if (x > {n}) {{ x = in[x];") + "x++; }" * size),
    ),
    "else_chain": (1000, lambda size: kernel(each(size, lambda n: f"if (x == {n * 3}) x = in[{n}]; else") + " x = 0;")),
    "conjunction": (1000, lambda size: kernel("if (" + each(size, lambda n: f"in[x + {n}] &&") + " i) x = 0;")),
    "switch": (
        2000,
        lambda size: kernel("switch (x) {" + each(size, lambda n: f"case {n * 3}: x += i ^ {n * n}; break;") + "}"),
    ),
    "switch_variables": (
        1000,
        lambda size: with_variables(
            size, "switch (in[i + j]) {" + each(size, lambda n: f"case {n}: v{n} += in[j]; break;") + "}"
        ),
    ),
    "else_variables": (
        1000,
        lambda size: with_variables(size, each(size, lambda n: f"if (x == {n}) v{n} += in[j]; else") + " x++;"),
    ),
    "break_variables": (
        1000,
        lambda size: with_variables(size, each(size, lambda n: f"v{n} += x = in[x]; if (x == {n}) break;")),
    ),
    "returns": (1000, lambda size: kernel(each(size, lambda n: f"x = in[x]; if (x == {n}) return;"))),
    "gotos": (
        200,
        lambda size: kernel(each(size, lambda n: f"l{n}: x = in[x]; if (x & 1) goto l{(n * 37 + 11) % size};")),
    ),
    "loops": (1000, lambda size: kernel(each(size, lambda n: f"for (uint j = 0; j < in[{n}]; j++) x = x * x + j;"))),
    "nested_loops": (100, lambda size: nested_loops(size, "in[x]")),
    "nested_unrolling": (30, lambda size: nested_loops(size, "4", "#pragma unroll")),
    "long_unrolling": (2_000_000_000, lambda size: nested_loops(1, str(size), "#pragma unroll")),
    "call_chain": (3000, lambda size: calls(size, "", "F(x) ^ x")),
    "noinline_chain": (500, lambda size: calls(size, "", "F(x) ^ x", "__attribute__((noinline))")),
    "call_doubling": (60, lambda size: calls(size, "", "F(F(x))")),
    "forced_doubling": (60, lambda size: calls(size, "", "F(F(x))", "__attribute__((always_inline))")),
    "barrier_doubling": (60, lambda size: calls(size, "barrier(CLK_LOCAL_MEM_FENCE);", "F(F(x))")),
    "barriers": (
        300,
        lambda size: kernel("local uint t[256];" + "t[i] = x; barrier(1); x += t[i ^ 1]; barrier(1);" * size),
    ),
    "builtins": (30, lambda size: kernel("float16 f = x;" + "f = pow(sin(f), tan(f));" * size + "x = f.s0 + f.sf;")),
    "private_array": (1_000_000, lambda size: kernel(f"uint a[{size}] = {{1}}; a[x] = i; x = a[i];")),
    "table": (
        300_000,
        lambda size: kernel("x = t[x];", "constant uint t[] = {" + each(size, lambda n: f"{n * n % 999},") + "};"),
    ),
    "kernels": (300, lambda size: each(size, lambda n: kernel(f"x += {n};").replace(" k(", f" k{n}("))),
}


class Run(NamedTuple):
    seconds: float
    megabytes: float
    error: str


def run(command: list[str], source: Path) -> Run:
    with tempfile.TemporaryFile("w+") as log, tempfile.NamedTemporaryFile("r") as peak:
        # A child of this process would inherit its peak.
        timed = ["/usr/bin/time", "-o", peak.name, "-f", "%M", "prlimit", f"--cpu={BUILD_SECONDS}", *command]
        process = subprocess.Popen([*timed, str(source), "-o", str(source.with_suffix(".out"))], stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        log.seek(0)
        *notes, kilobytes = peak.read().splitlines()
        error = next((line.strip() for line in log if "error" in line), notes[0]) if status else ""
    return Run(usage.ru_utime + usage.ru_stime, int(kilobytes) / 1024, error)


def check(command: list[str], name: str, runs: int, directory: Path) -> bool:
    def measure(size: int) -> Run:
        source = directory / f"{name}.cl"
        source.write_text(SHAPES[name][1](size))
        return min(run(command, source) for _ in range(runs))

    whole = measure(SHAPES[name][0])
    if whole.error:
        passes = "limit" in whole.error and whole.seconds <= REFUSAL_SECONDS and whole.megabytes <= REFUSAL_MEGABYTES
        outcome = whole.error[-110:]
    elif name in EXPONENTIAL:
        passes, outcome = True, "built"
    else:
        tenth = measure(SHAPES[name][0] // 10)
        time, memory = whole.seconds / tenth.seconds, whole.megabytes / tenth.megabytes
        passes = max(time, memory) <= MOST_GROWTH
        outcome = f"{time:4.1f} times a tenth's time, {memory:4.1f} times its memory"
    verdict = "ok" if passes else "FAILED"
    print(f"{verdict:6} {name:17} {whole.seconds:5.2f} s {whole.megabytes:4.0f} MB  {outcome}", flush=True)
    return passes


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("quadrille")
    parser.add_argument("shapes", nargs="*")
    parser.add_argument("-t", "--target", default="qpu")
    parser.add_argument("--board")
    parser.add_argument("--runs", type=int, default=3, help="of which the quickest counts")
    options = parser.parse_intermixed_args()
    command = [
        options.quadrille,
        "compile",
        "-t",
        options.target,
        *(["--board", options.board] if options.board else []),
    ]
    with tempfile.TemporaryDirectory() as directory:
        results = [check(command, name, options.runs, Path(directory)) for name in options.shapes or SHAPES]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
