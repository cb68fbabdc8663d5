"""Inputs and expected results for twenty further kinds of kernel. `k` scales the work."""

import zlib

import numpy as np
from launch import Launch, f32, i32, side, u32
from numpy.random import Generator


def blur(rng: Generator, k: int) -> Launch:
    n = side(96, k)
    image, weights = rng.random((n, n), f32), rng.random((5, 5), f32)
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(image, 2, "edge"), (5, 5))
    return Launch([np.zeros_like(image), image, weights, i32(n), i32(n)], (n, n), (windows * weights).sum((2, 3)))


def jacobi(rng: Generator, k: int) -> Launch:
    n = side(100, k)
    grid = rng.random((n, n), f32)
    want = np.pad((grid[:-2, 1:-1] + grid[2:, 1:-1] + grid[1:-1, :-2] + grid[1:-1, 2:]) / 4, 1)
    return Launch([np.zeros_like(grid), grid, i32(n)], (n, n), want)


def fir(rng: Generator, k: int) -> Launch:
    n = 6000 * k
    signal, taps = rng.random(n + 31, f32), rng.random(32, f32)
    return Launch([np.zeros(n, f32), signal, taps, i32(32), i32(n)], (n + 144,), np.correlate(signal, taps))


def gemv(rng: Generator, k: int) -> Launch:
    n = side(192, k)
    a, x = rng.random((n, n), f32), rng.random(n, f32)
    return Launch([np.zeros(n, f32), a, x, i32(n)], (n,), a @ x)


def dot_product(rng: Generator, k: int) -> Launch:
    a, b = rng.random((2, 48 * k, 256), f32)
    return Launch([np.zeros(len(a), f32), a, b], (a.size,), (a * b).sum(1), local=(256,))


def prefix_sum(rng: Generator, k: int) -> Launch:
    x = rng.integers(0, 100, (96 * k, 64), i32)
    return Launch([np.zeros_like(x), x], (x.size,), x.cumsum(1), local=(64,))


def bitonic(rng: Generator, k: int) -> Launch:
    keys = rng.integers(0, 2**32, (48 * k, 64), u32)
    return Launch([keys], (keys.size,), np.sort(keys), local=(64,))


def transpose_tiled(rng: Generator, k: int) -> Launch:
    n = side(96, k)
    a = rng.random((n, n), f32)
    return Launch([np.zeros_like(a), a, i32(n)], (n, n), a.T, local=(8, 8))


def local_histogram(rng: Generator, k: int) -> Launch:
    x = rng.integers(0, 256, 12288 * k, np.uint8)
    return Launch([np.zeros(64, i32), x, i32(x.size)], (768,), np.bincount(x // 4, minlength=64), local=(64,))


def wide_histogram(rng: Generator, k: int) -> Launch:
    x = rng.integers(0, 2**16, 3072 * k, np.uint16)
    return Launch([np.zeros(4096, i32), x], x.shape, np.bincount(x % 4096, minlength=4096))


def nearest_centre(rng: Generator, k: int) -> Launch:
    points, centres = rng.random((3072 * k, 2), f32), rng.random((40, 2), f32)
    want = ((points[:, None] - centres) ** 2).sum(2).argmin(1)
    return Launch([np.zeros(len(points), i32), points, centres, i32(40)], (len(points),), want, outliers=0.001)


def blend(rng: Generator, k: int) -> Launch:
    top, bottom = rng.integers(0, 256, (2, 6144 * k, 4), np.uint8)
    alpha = top[:, 3:].astype(u32)
    return Launch([np.zeros_like(top), top, bottom], (len(top),), (top * alpha + bottom * (255 - alpha)) // 255)


def swap_channels(rng: Generator, k: int) -> Launch:
    rgb = rng.integers(0, 256, (12288 * k, 3), np.uint8)
    return Launch([np.zeros_like(rgb), rgb], (len(rgb),), rgb[:, ::-1])


def crc32(rng: Generator, k: int) -> Launch:
    data = rng.integers(0, 256, (384 * k, 64), np.uint8)
    table = np.array([zlib.crc32(bytes([byte]), 0xFFFFFFFF) ^ 0xFFFFFFFF for byte in range(256)], u32)
    want = np.array([zlib.crc32(row.tobytes()) for row in data], u32)
    return Launch([np.zeros_like(want), data, table, i32(64)], want.shape, want)


def binary_search(rng: Generator, k: int) -> Launch:
    table, keys = np.sort(rng.integers(0, 10**6, 4000, i32)), rng.integers(0, 10**6, 3072 * k, i32)
    return Launch([np.zeros_like(keys), table, keys, i32(table.size)], keys.shape, np.searchsorted(table, keys))


def insertion_sort(rng: Generator, k: int) -> Launch:
    x = rng.integers(0, 1000, (24, 384 * k), i32)
    return Launch([np.zeros_like(x[0]), x], x[0].shape, np.sort(x, 0)[12])


def fft_pass(rng: Generator, k: int) -> Launch:
    x = rng.random((2, 48 * k, 64, 2), f32)
    a, b = x[..., 0] + 1j * x[..., 1]
    b = b * np.exp(-1j * np.pi * np.arange(64) / 64)
    want = np.stack([a + b, a - b], 1)
    return Launch([np.zeros_like(x), x, i32(64)], (a.size,), np.stack([want.real, want.imag], -1))


def particles(rng: Generator, k: int) -> Launch:
    state = rng.random((3072 * k, 6), f32)
    velocity = state[:, 3:] - np.array([0, 0.98, 0])
    return Launch([state, f32(0.1)], (len(state),), np.hstack([state[:, :3] + 0.1 * velocity, velocity]))


def compact(rng: Generator, k: int) -> Launch:
    x = rng.integers(0, 100, 6144 * k, i32)
    large = np.flatnonzero(x > 70)
    want = np.array([large.size, large.sum()]).astype(i32)
    return Launch([np.zeros(2, i32), np.zeros_like(x), x], x.shape, want, appends=True)


def row_softmax(rng: Generator, k: int) -> Launch:
    x = rng.random((192 * k, 40), f32)
    return Launch([np.zeros_like(x), x, i32(40)], (len(x),), np.exp(x) / np.exp(x).sum(1, keepdims=True))
