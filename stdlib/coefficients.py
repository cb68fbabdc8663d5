"""Writes cl/math/coefficients_*.h: the library's constants and polynomials. Needs mpmath and numpy.

A float polynomial is a weighted minimax fit whose coefficients are rounded one at a time, so that the later ones make
up for the rounding of the earlier. A double polynomial interpolates at Chebyshev points.
"""

import re
import textwrap
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import mpmath as mp  # type: ignore[import-untyped]
import numpy as np

mp.mp.prec = 256
Curve = Callable[[mp.mpf], mp.mpf]
PRECISION = {"float": 24, "double": 53}


@dataclass(frozen=True)
class Fit:
    """A polynomial in x. `weight` turns its error into the error of the builtin; `terms` is for float and double."""

    name: str
    meaning: str
    low: float
    high: float
    terms: tuple[int, int]
    target: Curve
    weight: Curve = lambda _: mp.mpf(1)


def odd_tail(function: Curve) -> Curve:
    """The p of function(r) = r + r^3 p(r^2)."""
    return lambda x: (function(mp.sqrt(x)) / mp.sqrt(x) - 1) / x


def even_tail(function: Curve) -> Curve:
    """The p of function(r) = 1 + r^2 p(r^2)."""
    return lambda x: (function(mp.sqrt(x)) - 1) / x


def power(name: str, base: mp.mpf, lift: float, terms: int = 5) -> Fit:
    """One binade of base^x. It is raised by up to `lift` units, since each step of its evaluation truncates."""
    high = float(mp.log(2, base))
    meaning = f"({name.removeprefix('fine_')}(x) - 1) / x"
    return Fit(name, meaning, 0, high, (terms, 0), lambda x: (base**x - 1) / x + lift * 2**-23 / high, abs)


def centred_power(name: str, base: mp.mpf) -> Fit:
    """Half a binade of base^x on each side of zero, for sums that round to nearest."""
    high = 0.51 * float(mp.log(2, base))
    return Fit(f"centred_{name}", f"({name}(x) - 1) / x", -high, high, (6, 0), lambda x: (base**x - 1) / x, abs)


def scaled_erfc(x: mp.mpf) -> mp.mpf:
    t = x + 0.5
    a = 3 / t - 3
    return mp.erfc(a) * mp.exp(a * a) / t


def stirling(x: mp.mpf) -> mp.mpf:
    a = 1 / mp.sqrt(x)
    return a * (mp.loggamma(a) - (a - 0.5) * mp.log(a) + a - mp.log(2 * mp.pi) / 2) / mp.ln2


LOG_LOW, LOG_HIGH = 0.5**0.5 - 1, 2**0.5 - 1
FITS = [
    power("exp", mp.e, 1.5),
    power("exp2", mp.mpf(2), 1),
    power("exp10", mp.mpf(10), 1.5),
    power("fine_exp", mp.e, 1.5, terms=6),
    power("fine_exp10", mp.mpf(10), 1.5, terms=6),
    centred_power("exp", mp.e),
    centred_power("exp2", mp.mpf(2)),
    centred_power("exp10", mp.mpf(10)),
    Fit("sinh", "sinh(r) = r + r^3 p(r^2)", 0, 0.121, (3, 5), odd_tail(mp.sinh), abs),
    Fit("cosh", "cosh(r) = 1 + r^2 p(r^2)", 0, 0.121, (3, 6), even_tail(mp.cosh), abs),
    Fit("log", "log(1 + x) = x + x^2 p(x)", LOG_LOW, LOG_HIGH, (8, 0), lambda x: (mp.log1p(x) - x) / x**2, abs),
    Fit("log2", "log2(1 + x) = 1.5 x + x p(x)", LOG_LOW, LOG_HIGH, (9, 0), lambda x: mp.log(1 + x, 2) / x - 1.5),
    Fit("rough_log2", "log2(1 + x) = x p(x)", LOG_LOW, LOG_HIGH, (4, 0), lambda x: mp.log(1 + x, 2) / x),
    Fit("atanh", "atanh(r) = r + r^3 / 3 + r^5 p(r^2)", 0, 0.0295, (3, 7),
        lambda x: (odd_tail(mp.atanh)(x) - mp.mpf(1) / 3) / x, lambda x: x * x),
    Fit("atanh2", "2 atanh(r) / log(2) = 2 r / log(2) + r^3 p(r^2)", 0, 0.0295, (3, 0),
        lambda x: odd_tail(mp.atanh)(x) * 2 / mp.ln2 * (1 + 2**-22), abs),
    Fit("sin", "sin(r) = r + r^3 p(r^2)", 0, 0.63, (3, 6), odd_tail(mp.sin), abs),
    Fit("cos", "cos(r) = 1 + r^2 p(r^2)", 0, 0.63, (3, 7), even_tail(mp.cos), abs),
    Fit("fine_cos", "cos(r) = 1 + r^2 p(r^2)", 0, 0.63, (4, 7), even_tail(mp.cos), abs),
    Fit("rough_sin", "sin(2 pi r) = r p(r^2)", 0, 0.0625, (4, 0),
        lambda x: mp.sinpi(2 * mp.sqrt(x)) / mp.sqrt(x), mp.sqrt),
    Fit("asin", "asin(r) = r + r^3 p(r^2)", 0, 0.25, (5, 13), odd_tail(mp.asin), abs),
    Fit("atan", "atan(r) = r + r^3 p(r^2)", 0, 1, (8, 21), odd_tail(mp.atan), abs),
    Fit("erf", "erf(r) = r p(r^2)", 0, 1, (7, 12), lambda x: mp.erf(mp.sqrt(x)) / mp.sqrt(x)),
    Fit("erfc", "erfc(a) = exp(-a^2) t p(t - 1/2), for t = 3 / (a + 3)", -0.405, 0.5, (10, 23), scaled_erfc,
        lambda x: 1 / scaled_erfc(x)),
    Fit("gamma", "log2(gamma(2 + x)) = x (x + 1) p(x)", -1, 1, (13, 28),
        lambda x: mp.loggamma(2 + x) / mp.ln2 / (x * (x + 1))),
    Fit("stirling", "log2(gamma(a) / Stirling's formula) = p(1 / a^2) / a", 0, 0.25, (4, 17), stirling, mp.sqrt),
]  # fmt: skip

CONSTANTS = {
    "PI": mp.pi,
    "INVERSE_PI": 1 / mp.pi,
    "LN2": mp.ln2,
    "LN10": mp.ln10,
    "LOG2_E": 1 / mp.ln2,
    "LOG2_10": mp.log(10, 2),
    "LOG10_2": mp.log10(2),
    "LOG10_E": 1 / mp.ln10,
    "THIRD": mp.mpf(1) / 3,
    "LOG2_SQRT_2PI": mp.log(2 * mp.pi, 2) / 2,
}


def rounded(value: mp.mpf, bits: int) -> float:
    mantissa, exponent = mp.frexp(value)
    return float(mp.ldexp(mp.nint(mp.ldexp(mantissa, bits)), exponent - bits))


def literal(value: float, kind: str) -> str:
    return re.sub(r"\.?0*p", "p", value.hex()) + ("f" if kind == "float" else "")


def parts(name: str, value: mp.mpf, widths: dict[str, int], kind: str) -> Iterator[str]:
    """Macros whose sum is `value`, with the given suffixes and numbers of significant bits."""
    for suffix, bits in widths.items():
        part = rounded(value, bits)
        value -= part
        yield f"#define {name}{suffix} ({literal(part, kind)})"


def minimax(fit: Fit, terms: int) -> list[float]:
    """Lawson's method: least squares, with more weight each round where the error was large."""
    xs = (fit.low + fit.high) / 2 + (fit.high - fit.low) / 2 * np.cos(np.pi * (np.arange(400) + 0.5) / 400)
    weights = np.array([float(fit.weight(mp.mpf(x))) for x in xs])
    rest = weights * np.array([float(fit.target(mp.mpf(x))) for x in xs])
    basis = weights[:, None] * np.vander(xs, terms, increasing=True)
    coefficients: list[float] = []
    for first in range(terms):
        emphasis = np.ones_like(xs)
        for _ in range(60):
            root = np.sqrt(emphasis)
            solution = np.linalg.lstsq(basis[:, first:] * root[:, None], rest * root, rcond=None)[0]
            emphasis *= np.abs(basis[:, first:] @ solution - rest)
            emphasis /= emphasis.max()
        coefficients.append(float(np.float32(solution[0])))
        rest -= coefficients[-1] * basis[:, first]
    return coefficients


def polynomial(fit: Fit, terms: int, kind: str) -> Iterator[str]:
    if kind == "float":
        coefficients = minimax(fit, terms)[::-1]
    else:
        coefficients = [float(c) for c in mp.chebyfit(fit.target, [fit.low, fit.high], terms)]
    xs = [fit.low + (fit.high - fit.low) * (mp.mpf(i) + 0.01) / 200 for i in range(200)]
    error = max(abs((mp.polyval(coefficients, x) - fit.target(x)) * fit.weight(x)) for x in xs)
    yield ""
    yield f"// {fit.meaning}, on [{fit.low:.4g}, {fit.high:.4g}], within 2^{float(mp.log(error, 2)):.1f}."
    first, *rest = (literal(coefficient, kind) for coefficient in coefficients)
    steps = " ".join(f"THEN({coefficient})" for coefficient in rest)
    definition = f"POLYNOMIAL({fit.name}, {first}, {steps})"
    yield from textwrap.wrap(definition, 120, subsequent_indent=" " * 11, break_on_hyphens=False)


def two_over_pi(word: int, count: int, kind: str) -> Iterator[str]:
    bits = int(mp.floor(mp.ldexp(2, word * (count - 1)) / mp.pi))
    words = [f"0x{bits >> word * i & (1 << word) - 1:0{word // 4}x}," for i in reversed(range(count))]
    yield ""
    yield "// The bits of 2 / pi, after one word of zeros."
    yield f"static constant {'uint' if kind == 'float' else 'ulong'} two_over_pi[] = {{"
    for start in range(0, count, 4):
        yield "    " + " ".join(words[start : start + 4])
    yield "};"


def header(kind: str) -> Iterator[str]:
    full = PRECISION[kind]
    yield "// Written by stdlib/coefficients.py. NAME + NAME_LOW is a constant in twice the precision."
    for name, value in CONSTANTS.items():
        yield from parts(name, value, {"": full, "_LOW": full}, kind)
    yield ""
    yield "// Sums whose leading parts are short, so that their products with a small integer are exact."
    short = 15 if kind == "float" else 41
    yield from parts("LN2", mp.ln2, {"_A": short, "_B": full}, kind)
    yield from parts("LOG10_2", mp.log10(2), {"_A": short, "_B": full}, kind)
    if kind == "float":
        yield from parts("TWICE_LOG2_E", 2 / mp.ln2, {"_A": 12, "_B": full}, kind)
        yield from parts("HALF_PI", mp.pi / 2, {"_A": 12, "_B": 7, "_C": 12, "_D": full}, kind)
    yield ""
    yield from parts("HALF_PI", mp.pi / 2, {"": full, "_LOW": full, "_LOWEST": full}, kind)
    word = 32 if kind == "float" else 64
    yield f"#define QUARTER_PI_FIXED {int(mp.ldexp(mp.pi, word - 2)):#x}u"
    with mp.workprec(1500):
        yield from list(two_over_pi(word, 8 if kind == "float" else 20, kind))
    for fit in FITS:
        if terms := fit.terms[kind == "double"]:
            yield from polynomial(fit, terms, kind)


if __name__ == "__main__":
    for float_type in PRECISION:
        path = Path(__file__).parent / "cl" / "math" / f"coefficients_{float_type}.h"
        path.write_text("\n".join(header(float_type)) + "\n")
