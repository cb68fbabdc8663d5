"""cl_khr_fp16 against numpy, whose float64 is wide enough to be rounded again."""

import math
from fractions import Fraction

import numpy as np
import pytest
from test_images import build, read, upload

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
SPECIAL = [0, 1, 0x3FF, 0x400, 0x1000, 0x3800, 0x3BFF, 0x3C00, 0x3C01, 0x4200, 0x7BFF, 0x7C00, 0x7E00]
SPECIAL = np.array(SPECIAL + [bits | 0x8000 for bits in SPECIAL], np.uint16).view(np.float16)
EVERY = np.arange(1 << 16, dtype=np.uint16).view(np.float16)


def operands(count):
    """Every pair of special values, then any values, then some of like size."""
    rng = np.random.default_rng(1)
    special = [*(it.ravel() for it in np.meshgrid(SPECIAL, SPECIAL)), rng.choice(SPECIAL, len(SPECIAL) ** 2)]
    return [
        np.concatenate([it, rng.choice(EVERY, count), rng.normal(0, 3, count).astype(np.float16)]) for it in special
    ]


def evaluate(context, queue, expressions, inputs, through=None, width=""):
    """Each expression of `a`, `b` and `c`, as half."""
    types = [{"e": "half", "f": "float", "d": "double", "i": "int"}[it.dtype.char] + str(width) for it in inputs]
    source = "#pragma OPENCL EXTENSION cl_khr_fp16 : enable\n"
    source += f"kernel void k(global half{width}* out" + "".join(f", global {t}* {n}s" for t, n in zip(types, "abc"))
    source += f") {{ size_t i = get_global_id(0), count = get_global_size(0); half{width} h; int{width} n;"
    source += "".join(f"{t} {n} = {n}s[i];" for t, n in zip(types, "abc"))
    source += "".join(f"out[{row} * count + i] = ({it});" for row, it in enumerate(expressions)) + "}"
    results = np.zeros((len(expressions), len(inputs[0])), np.float16)
    out, size = upload(context, results), len(inputs[0]) // (width or 1)
    build(context, source, through).k(queue, (size,), None, out, *(upload(context, it) for it in inputs))
    return dict(zip(expressions, read(queue, out, results)))


def assert_same(got, expected, message):
    bits = [np.where(np.isnan(it), np.nan, it).astype(np.float16).view(np.uint16) for it in (got, expected)]
    np.testing.assert_array_equal(*bits, message)


def fused(a, b, c):
    """Rounded to odd, as float64 is not wide enough for this."""
    total = a * b + c
    if not np.isfinite(total) or (error := Fraction(a) * Fraction(b) + Fraction(c) - Fraction(total)) == 0:
        return total
    return total if total.view(np.int64) & 1 else np.nextafter(total, math.copysign(np.inf, error))


@pytest.mark.parametrize(("through", "width"), [(None, ""), (None, 4), ("spir -O0 -ffp-contract=off", 2)])
def test_arithmetic_is_correctly_rounded(context, queue, through, width):
    x, y, z = inputs = operands(2000)
    x[-500:], y[-500:], z[-500:] = 3, 1 + np.arange(500) / 1024, np.tile([2.0**-24, 2.0**-24, -(2.0**-24), 0], 125)
    a, b, c = (it.astype(np.float64) for it in inputs)
    expected = {"a + b": a + b, "a - b": a - b, "a * b": a * b, "a / b": a / b, "-a": -a, "sqrt(a)": np.sqrt(a)}
    expected |= {
        "fma(a, b, c)": [fused(*it) for it in zip(a, b, c)],
        "a * b + c": x * y + z,
        "a * 0.1h": x * x.dtype.type(0.1),
    }
    expected |= {"a < b ? a : c": np.where(a < b, a, c), "a != b ? a : c": np.where(a != b, a, c)}
    expected |= {"h = a, h += 2, h": a + 2, "copysign(a, b)": np.copysign(a, b), "fmod(a, b)": np.fmod(a, b)}
    expected |= {"nextafter(a, b)": np.where(a == b, y, np.nextafter(x, y)), "frexp(a, &n)": np.frexp(a)[0]}
    expected |= {"isnormal(a) ? b : c": np.where(np.isfinite(a) & (abs(a) >= 2.0**-14), b, c), "rint(a)": np.rint(a)}
    expected |= {"fract(fmin(fmax(a, -9), 9), &h) < 1 ? h : c": np.floor(np.fmin(np.fmax(a, -9), 9))}
    for expression, got in evaluate(context, queue, list(expected), inputs, through, width).items():
        assert_same(got, np.array(expected[expression]), expression)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32])
def test_conversions_round_as_they_say(context, queue, dtype):
    finite = EVERY[:0x7C00:7].astype(np.float64)
    ties = (finite + np.nextafter(finite.astype(np.float16), np.float16(np.inf))) / 2
    x = np.concatenate([finite, ties[:-1], [65519, 65520, 1e9, 1e-30]]).astype(dtype)
    x = np.concatenate(
        [x, x + 1, x - 1] if dtype == np.int32 else [x, np.nextafter(x, np.inf), np.nextafter(x, 0), SPECIAL]
    )
    x = np.concatenate([x, -x])
    nearest = x.astype(np.float16)
    up = np.where(nearest < x, np.nextafter(nearest, np.float16(np.inf)), nearest)
    down = np.where(nearest > x, np.nextafter(nearest, np.float16(-np.inf)), nearest)
    expected = {"a": nearest, "convert_half_rtp(a)": up, "convert_half_rtn(a)": down}
    expected |= {"convert_half_rtz(a)": np.where(x < 0, up, down), "(float)(half)a": nearest}
    expected |= {"convert_char_sat_rte((half)a)": np.nan_to_num(np.rint(nearest)).clip(-128, 127).astype(int)}
    for expression, got in evaluate(context, queue, list(expected), [x]).items():
        assert_same(got, expected[expression], expression)


def test_functions_are_within_one_unit(context, queue):
    inputs = operands(300)[:2]
    a, b = (it.astype(np.float64) for it in inputs)
    expected = {f"{name}(a)": getattr(np, name)(a) for name in ["sin", "tan", "tanh", "exp", "expm1", "log", "cbrt"]}
    expected |= {
        "atan2(a, b)": np.arctan2(a, b),
        "pow(a, b)": a**b,
        "sincos(a, &h), h": np.cos(a),
        "ldexp(a, -9)": a / 512,
    }
    expected |= {"dot((half2)(a, b), (half2)(b, 2))": a * b + 2 * b, "hypot(a, b)": np.hypot(a, b)}
    for expression, got in evaluate(context, queue, list(expected), inputs).items():
        exact = expected[expression].astype(np.float16)
        assert_same(np.where(abs(got - exact) <= np.spacing(abs(exact)), exact, got), exact, expression)


def test_constants_and_arguments(context, queue):
    source = """
        constant half table[] = {1.0h / 3, -M_PI_H, 0x1.8p-24h, 1.00048828125000001 + 1e-9, HALF_MAX * 2, 3 > 2.5h};
        typedef struct { char tag; half2 pair; } Item;
        kernel void k(global half* out, half scalar, half4 vector, global Item* item) {
            for (int i = 0; i < 6; i++) out[i] = table[i];
            vstore2(item->pair * scalar + vector.wx, 3, out);
        }"""
    out, item = upload(context, np.zeros(8, np.float16)), upload(context, np.array([0, 0, 2, 3], np.float16))
    build(context, source).k(queue, (1,), None, out, np.float16(1.5), np.array([1, 2, 3, 4], np.float16), item)
    expected = np.array([1 / 3, -np.pi, 2.0**-23, 1 + 2.0**-10, np.inf, 1, 7, 5.5])
    assert_same(read(queue, out, np.zeros(8, np.float16)), expected, "")
