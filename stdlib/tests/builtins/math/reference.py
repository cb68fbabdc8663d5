"""reference.py NAME ARITY: reads rows of doubles and writes the function's values. See `precise` in reference.rs."""

import math
import struct
import sys

import mpmath as mp

mp.mp.prec = 120
OTHERS = {
    "acospi": lambda x: mp.acos(x) / mp.pi,
    "asinpi": lambda x: mp.asin(x) / mp.pi,
    "atanpi": lambda x: mp.atan(x) / mp.pi,
    "atan2pi": lambda y, x: mp.atan2(y, x) / mp.pi,
    "cbrt": lambda x: mp.sign(x) * mp.cbrt(abs(x)),
    "erfc": lambda x: mp.erfc(max(x, -30)),
    "exp10": lambda x: mp.power(10, x),
    "exp2": lambda x: mp.power(2, x),
    "lgamma": lambda x: mp.loggamma(x).real,
    "log2": lambda x: mp.log(x, 2),
    "pow": mp.power,
    "pown": mp.power,
    "powr": mp.power,
    "rootn": lambda x, n: mp.sign(x) * mp.power(abs(x), 1 / n),
    "rsqrt": lambda x: 1 / mp.sqrt(x),
    "tanpi": lambda x: mp.sinpi(x) / mp.cospi(x),
    "tgamma": mp.gamma,
}

name, arity = sys.argv[1:]
function = OTHERS.get(name) or getattr(mp, name)
for row in struct.iter_unpack(f"<{arity}d", sys.stdin.buffer.read()):
    exact = function(*map(mp.mpf, row))
    near = float(exact)
    sys.stdout.buffer.write(struct.pack("<2d", near, float((exact - near) / math.ulp(near))))
