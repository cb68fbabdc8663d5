"""Compiles huge, deep and explosive kernels. Each must build, or be refused quickly with the name of a limit.

python3 fuzz/limits.py target/release/quadrille [-t TARGET] [SHAPE...]
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

REFUSAL_SECONDS, REFUSAL_MEGABYTES = 2, 256
BUILD_SECONDS = 20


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


SHAPES: dict[str, Callable[[], str]] = {
    "source": lambda: kernel("x++;" * 5_000_000),
    "tokens": lambda: kernel("x++;" * 2_000_000),
    "self_include": lambda: "#include __FILE__\n#include __FILE__\n",
    "macro_doubling": lambda: kernel("M40", "#define M0 x++;\n" + each(40, lambda n: f"#define M{n + 1} M{n} M{n}")),
    "macro_arguments": lambda: kernel("x = " + "D(" * 60 + "x" + ")" * 60 + ";", "#define D(a) a + a"),
    "parentheses": lambda: kernel("x = " + "(" * 100_000 + "x" + ")" * 100_000 + ";"),
    "blocks": lambda: kernel("{" * 100_000 + "}" * 100_000),
    "long_sum": lambda: kernel("x = x" + " * x + i" * 100_000 + ";"),
    "struct_doubling": lambda: kernel(
        "S60 s = {x}; x += sizeof s;",
        "typedef uint S0;" + each(60, lambda n: f"typedef struct {{ S{n} a, b; }} S{n + 1};"),
    ),
    "chain": lambda: kernel(each(5000, lambda n: f"x = (x ^ {n}) + (x >> 3);")),
    "loads": lambda: kernel(each(2000, lambda n: f"x += in[i + {n}];")),
    "stores": lambda: kernel(each(1000, lambda n: f"out[i * 1000 + {n}] = x + in[{n}];")),
    "live_values": lambda: kernel(
        each(1500, lambda n: f"uint v{n} = x = x ^ (x >> 3) + {n};") + each(1500, lambda n: f"x += x ^ v{n};")
    ),
    "branches": lambda: kernel(each(1000, lambda n: f"if (x & {n}) x += in[x];")),
    "nested_branches": lambda: kernel(each(400, lambda n: f"if (x > {n}) {{ x = in[x];") + "x++; }" * 400),
    "else_chain": lambda: kernel(each(1000, lambda n: f"if (x == {n * 3}) x = in[{n}]; else") + " x = 0;"),
    "conjunction": lambda: kernel("if (" + each(1000, lambda n: f"in[x + {n}] &&") + " i) x = 0;"),
    "switch": lambda: kernel("switch (x) {" + each(2000, lambda n: f"case {n * 3}: x += i ^ {n * n}; break;") + "}"),
    "returns": lambda: kernel(each(1000, lambda n: f"x = in[x]; if (x == {n}) return;")),
    "gotos": lambda: kernel(each(200, lambda n: f"l{n}: x = in[x]; if (x & 1) goto l{(n * 37 + 11) % 200};")),
    "loops": lambda: kernel(each(300, lambda n: f"for (uint j = 0; j < in[{n}]; j++) x = x * x + j;")),
    "nested_loops": lambda: nested_loops(100, "in[x]"),
    "nested_unrolling": lambda: nested_loops(30, "4", "#pragma unroll"),
    "long_unrolling": lambda: nested_loops(1, "2000000000", "#pragma unroll"),
    "call_chain": lambda: calls(3000, "", "F(x) ^ x"),
    "noinline_chain": lambda: calls(500, "", "F(x) ^ x", "__attribute__((noinline))"),
    "call_doubling": lambda: calls(60, "", "F(F(x))"),
    "forced_doubling": lambda: calls(60, "", "F(F(x))", "__attribute__((always_inline))"),
    "barrier_doubling": lambda: calls(60, "barrier(CLK_LOCAL_MEM_FENCE);", "F(F(x))"),
    "barriers": lambda: kernel("local uint t[256];" + "t[i] = x; barrier(1); x += t[i ^ 1]; barrier(1);" * 300),
    "builtins": lambda: kernel("float16 f = x;" + "f = pow(sin(f), tan(f));" * 30 + "x = f.s0 + f.sf;"),
    "private_array": lambda: kernel("uint a[1000000] = {1}; a[x] = i; x = a[i];"),
    "table": lambda: kernel("x = t[x];", "constant uint t[] = {" + each(300_000, lambda n: f"{n * n % 999},") + "};"),
    "kernels": lambda: each(300, lambda n: kernel(f"x += {n};").replace(" k(", f" k{n}(")),
}


def check(command: list[str], name: str, directory: Path) -> bool:
    source = directory / f"{name}.cl"
    source.write_text(SHAPES[name]())
    with tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen([*command, str(source), "-o", str(directory / "output")], stderr=log)
        resource.prlimit(process.pid, resource.RLIMIT_CPU, (BUILD_SECONDS, BUILD_SECONDS))
        _, status, usage = os.wait4(process.pid, 0)
        log.seek(0)
        error = next((line.strip() for line in log if "error" in line), "")
    seconds, megabytes = usage.ru_utime + usage.ru_stime, usage.ru_maxrss // 1024
    is_refused_well = "limit" in error and seconds <= REFUSAL_SECONDS and megabytes <= REFUSAL_MEGABYTES
    passes = status == 0 or (os.WIFEXITED(status) and is_refused_well)
    outcome = "built" if status == 0 else error[-110:] or f"signal {os.WTERMSIG(status)}"
    print(f"{'ok' if passes else 'FAILED':6} {name:17} {seconds:5.2f} s {megabytes:4} MB  {outcome}", flush=True)
    return passes


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("quadrille")
    parser.add_argument("shapes", nargs="*")
    parser.add_argument("-t", "--target", default="qpu")
    options = parser.parse_intermixed_args()
    command = [options.quadrille, "compile", "-t", options.target]
    with tempfile.TemporaryDirectory() as directory:
        results = [check(command, name, Path(directory)) for name in options.shapes or SHAPES]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
