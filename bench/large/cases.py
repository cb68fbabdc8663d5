"""The launches behind the headline figures. Only the matrices grow with the scale."""

import cases as small
import numpy as np
from launch import Launch, f32, i32, side
from numpy.random import Generator


def add(rng: Generator, _: int) -> Launch:
    a, b = rng.random((2, 2**20), f32)
    return Launch([np.zeros_like(a), a, b], a.shape, a + b)


def reduce(rng: Generator, _: int) -> Launch:
    x = rng.integers(-100, 100, 2**20, i32)
    return Launch([np.zeros(1, i32), x, i32(x.size)], (x.size // 32,), np.array([x.sum()]), local=(64,))


def sgemm(rng: Generator, k: int) -> Launch:
    n = side(256, k)
    a, b = rng.random((2, n, n), f32)
    return Launch([np.zeros_like(a), a, b, i32(n)], a.shape, a @ b)


def sgemm_tiled(rng: Generator, k: int) -> Launch:
    return sgemm(rng, k)._replace(local=(16, 16))


def flops16(rng: Generator, _: int) -> Launch:
    return small.flops16(rng, 4)


def flops1(rng: Generator, k: int) -> Launch:
    launch = flops16(rng, k)
    return launch._replace(size=launch.want.shape)


def pressure(rng: Generator, _: int) -> Launch:
    return small.pressure(rng, 4)


def pressure40(rng: Generator, _: int) -> Launch:
    return small.pressure(rng, 4, 40)
