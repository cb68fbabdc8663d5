"""Inputs and expected results for loops of integer divisions whose lengths differ. `k` scales the work."""

import numpy as np
from launch import Launch, i32, u32
from numpy.random import Generator


def gcd(rng: Generator, k: int) -> Launch:
    a, b = rng.integers(1, 2**32, (2, 1024 * k), u32)
    return Launch([np.zeros_like(a), a, b], a.shape, np.gcd(a, b))


def wide_gcd(rng: Generator, k: int) -> Launch:
    a, b = rng.integers(1, 2**40, (2, 1024 * k), np.int64)
    return Launch([np.zeros_like(a), a, b], a.shape, np.gcd(a, b))


def digit_sum(rng: Generator, k: int) -> Launch:
    x, bases = rng.integers(0, 2**31, 1024 * k, i32), rng.integers(2, 17, 1024 * k, i32)
    rest, want = x.copy(), np.zeros_like(x)
    while rest.any():
        rest, digits = np.divmod(rest, bases)
        want += digits
    return Launch([np.zeros_like(x), x, bases], x.shape, want)


def least_factor(rng: Generator, k: int) -> Launch:
    table = np.arange(2**16, dtype=i32)
    for factor in range(255, 1, -1):
        table[factor * factor :: factor] = factor
    x = rng.integers(2, table.size, 1024 * k, i32)
    return Launch([np.zeros_like(x), x], x.shape, table[x])


def quotient_sum(rng: Generator, k: int) -> Launch:
    x = rng.integers(0, 2**24, 1024 * k, u32)
    want = sum((x // u32(d) + x % u32(d + 2)) * (d <= x % 64) for d in range(1, 64))
    return Launch([np.zeros_like(x), x], x.shape, np.asarray(want))


def power_mod(rng: Generator, k: int) -> Launch:
    x, modulus = rng.integers(0, 2**20, 1024 * k, u32), 1_000_000_007
    base, want = x.astype(np.uint64), np.ones(x.size, np.uint64)
    for bit in range(20):
        want = np.where(x >> bit & 1, want * base % modulus, want)
        base = base * base % modulus
    return Launch([np.zeros_like(x), x, u32(modulus)], x.shape, want)


def collatz(rng: Generator, k: int) -> Launch:
    n, steps = np.arange(1, 2**14), np.zeros(2**14 - 1, i32)
    while (goes_on := n != 1).any():
        n = np.where(goes_on, np.where(n % 2, 3 * n + 1, n // 2), 1)
        steps += goes_on
    x = rng.integers(1, 2**14, 1024 * k, i32)
    return Launch([np.zeros_like(x), x], x.shape, steps[x - 1])
