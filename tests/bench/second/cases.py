"""A second suite, for checking that gains on the first carry over: `run.py --suite second`."""

import numpy as np
from launch import Launch, f32, i32, u32


def side(base, k):
    return base * round(k**0.5)


def add_guarded(rng, k):
    a, b = rng.random((2, 8192 * k - 37), f32)
    return Launch([np.zeros_like(a), a, b, i32(a.size)], (8192 * k,), a + b, local=(64,), shrinks=True)


def convolve(rng, k):
    n = side(64, k)
    image, weights = rng.random((n + 4, n + 4), f32), rng.random((5, 5), f32)
    want = sum(weights[r, c] * image[r : r + n, c : c + n] for r in range(5) for c in range(5))
    return Launch([np.zeros((n, n), f32), image, weights, i32(n), i32(5)], (n, n), want)


def heat(rng, k):
    n = side(96, k)
    t, want = rng.random((n, n), f32), np.zeros((n, n), f32)
    middle = t[1:-1, 1:-1]
    want[1:-1, 1:-1] = middle + 0.2 * (t[1:-1, :-2] + t[1:-1, 2:] + t[:-2, 1:-1] + t[2:, 1:-1] - 4 * middle)
    return Launch([np.zeros_like(t), t, i32(n), f32(0.2)], (n, n), want, local=(16, 16))


def matvec(rng, k):
    n = side(128, k)
    a, x = rng.random((n, n), f32), rng.random(n, f32)
    return Launch([np.zeros(n, f32), a, x, i32(n)], (n,), a @ x)


def nearest(rng, k):
    points, centres = rng.random((1024 * k, 4), f32), rng.random((32, 4), f32)
    want = np.argmin([((points - centre) ** 2).sum(1) for centre in centres], 0)
    return Launch([np.zeros(len(points), i32), points, centres, i32(32)], (len(points),), want, outliers=0.001)


def dot_groups(rng, k):
    a, b = rng.random((2, 8192 * k), f32)
    return Launch([np.zeros(32 * k, f32), a, b], a.shape, (a * b).reshape(-1, 256).sum(1), local=(256,))


def blend(rng, k):
    top, bottom = rng.integers(0, 256, (2, 4096 * k, 4), np.uint8)
    alpha = top[:, 3:].astype(i32)
    return Launch([np.zeros_like(top), top, bottom], (len(top),), (top * alpha + bottom * (255 - alpha)) // 255)


def bitonic(rng, k):
    x = rng.integers(0, 2**32, 8192 * k, u32)
    i = np.arange(x.size)
    want = np.where((i & 64 == 0) == (i & 1024 == 0), np.minimum(x, x[i ^ 64]), np.maximum(x, x[i ^ 64]))
    return Launch([np.zeros_like(x), x, u32(64), u32(1024)], x.shape, want)


def waves(rng, k):
    phase = 6 * rng.random(1024 * k, f32)
    want = np.tanh(sum(np.sin(f32(h) * phase) * (0.5 + phase) ** (-0.1 * h) for h in range(1, 9)))
    return Launch([np.zeros_like(phase), phase], phase.shape, want)


def count_above(rng, k):
    x = rng.random(8192 * k, f32)
    return Launch([np.zeros(1, u32), x, f32(0.75)], x.shape, np.array([(x > 0.75).sum()]))
