"""docs/streams.md, followed to the letter, one element at a time, sharing no code with the server."""

import bisect
import collections
import functools
import hashlib
import itertools
import json
import math
import struct
from fractions import Fraction
from pathlib import Path

import ml_dtypes
import mpmath
import numpy as np

# dtype: (significant bits, exponent of the least positive value)
FLOATS = {"float16": (11, -24), "bfloat16": (8, -133), "float32": (24, -149), "float64": (53, -1074)}
INTEGERS = ("int8", "uint8", "int16", "int32", "int64")
POLYNOMIALS = json.loads(
    (Path(__file__).parents[2] / "server/tensorgen_server/operations/normal/polynomials.json").read_text()
)
TWO = Fraction(2)


def numpy_dtype(name):
    return np.dtype(ml_dtypes.bfloat16 if name == "bfloat16" else name)


def philox(counter, key):
    (a, b, c, d), (k0, k1) = counter, key
    for _ in range(10):
        p, q = 0xD2511F53 * a, 0xCD9E8D57 * c
        a, b, c, d = (q >> 32) ^ b ^ k0, q % 2**32, (p >> 32) ^ d ^ k1, p % 2**32
        k0, k1 = (k0 + 0x9E3779B9) % 2**32, (k1 + 0xBB67AE85) % 2**32
    return a, b, c, d


def bit_source(op, seed, stream=0, call=0):
    """bits(i, n): the n words of element i, as one number. Its `key` is k0, k1, c2, c3."""
    if isinstance(stream, str):
        (stream,) = struct.unpack_from("<Q", hashlib.sha256(("tensorgen/1/stream/" + stream).encode("utf-8")).digest())
    digest = hashlib.sha256(b"tensorgen/1/" + op.encode() + struct.pack("<3Q", seed, stream, call)).digest()
    k0, k1, c2, c3 = struct.unpack("<4I", digest[:16])

    def word(j):
        return philox((j // 4 % 2**32, j // 4 >> 32, c2, c3), (k0, k1))[j % 4]

    def bits(i, n):
        return sum(word(n * i + t) << 32 * t for t in range(n))

    bits.key = k0, k1, c2, c3
    return bits


def floor_log2(x):
    e = x.numerator.bit_length() - x.denominator.bit_length()
    return e if TWO**e <= x else e - 1


def rounded(x, dtype, rounding=round):
    """A value of the dtype, as a Python float; a negative number that rounds to zero keeps its sign."""
    x, (bits, tiny) = Fraction(x), FLOATS[dtype]
    gap = TWO ** max(floor_log2(abs(x)) - bits + 1, tiny) if x else 1
    return math.copysign(rounding(x / gap) * gap, -1 if x < 0 else 1)


def linspace(start, stop, num, dtype, endpoint=True):
    def element(i):
        x = Fraction(start) + i * (Fraction(stop) - Fraction(start)) / max(num - endpoint, 1)
        return rounded(x, dtype) if dtype in FLOATS else math.floor(x)

    return element


def full(value, dtype):
    return lambda i: rounded(value, dtype) if dtype in FLOATS and value and math.isfinite(value) else value


def uniform(bits, low, high, dtype):
    if dtype not in FLOATS:
        words = 2 if high - low <= 2**32 else 4
        return lambda i: low + (bits(i, words) * (high - low) >> 32 * words)
    if low == high:
        return lambda i: rounded(low, dtype) + 0.0
    first, high = Fraction(rounded(low, dtype, math.ceil)), Fraction(high)
    words, point_bits = (2, 62) if dtype == "float64" else (1, 30)
    step = TWO ** max(-floor_log2(1 / max(abs(first), abs(high))) - point_bits, FLOATS[dtype][1])
    base = math.ceil(first / step)
    span = math.floor((high / step - base) * 2 ** (64 - 32 * words))
    return lambda i: rounded((base + (bits(i, words) * span >> 64)) * step, dtype, math.floor)


def randperm(bits, n, inverse=False):
    if n <= 4096:
        table = list(range(n))
        for i in range(n):
            j = bits(i, 2) * (i + 1) >> 64
            table[i], table[j] = table[j], table[i]
        return table.index if inverse else table.__getitem__
    return network(n, [bits(r, 1) for r in range(12 if n <= 2**20 else 8)], inverse)


def network(n, keys, inverse=False):
    rows = next(side for side in itertools.count(math.isqrt(n)) if side % 2 == 0 and side * side >= n)
    sides, sign = (rows, -(-n // rows)), -1 if inverse else 1

    def element(x):
        while True:
            cell = list(divmod(x, sides[1]))
            for r, key in list(enumerate(keys))[::sign]:
                h = (cell[1 - r % 2] ^ key) * 0x21F0AAAD % 2**32
                h = (h ^ h >> 15) * 0x735A2D97 % 2**32
                cell[r % 2] = (cell[r % 2] - sign * (h * sides[r % 2] >> 32)) % sides[r % 2]
            x = cell[0] * sides[1] + cell[1]
            if x < n:
                return x

    return element


def eighty_bits(bits, i):
    return divmod(bits(i >> 1, 1), 2**16)[1 - i % 2] * 2**64 + bits(2**63 + i, 4) % 2**64


def bernoulli(bits, p):
    return lambda i: int(eighty_bits(bits, i) < math.floor(Fraction(p) * 2**80))


def race(bits, weights):
    def time(a):
        m, e = math.frexp(weights[a])
        ratio = float(negative_log((bits(a, 2) // 2**12 + 0.5) * 2.0**-52, 0, np.float64)) / (2 * m)
        gap = TWO ** (floor_log2(Fraction(ratio)) - 51)
        return Fraction(ratio) // gap * gap / TWO ** (e - 1), a

    return sorted((a for a, w in enumerate(weights) if w > 0), key=time).__getitem__


def choice(bits, weights):
    weights = [Fraction(w) for w in weights]
    s = 31 - floor_log2(max(weights))
    t = 62 - floor_log2(Fraction(sum(math.floor(w * TWO**s) + 1 for w in weights)))
    ends = list(itertools.accumulate(math.floor(w * TWO ** (s + t)) for w in weights))
    return lambda i: bisect.bisect_right(ends, bits(i, 2) * ends[-1] >> 64)


def blend(bits, weights):
    """i -> the source's number, and how many positions came to it before. Its `counts` gives that for every source."""
    numbers = [a for a, w in enumerate(weights) if w > 0]
    m, s, salt = len(numbers), 127 - floor_log2(Fraction(max(weights))), bits(0, 2)

    @functools.cache
    def total(v):
        return math.floor(Fraction(weights[numbers[v - m]]) * TWO**s) if v >= m else total(2 * v) + total(2 * v + 1)

    def child(v, k):
        lighter, heavier = sorted((2 * v, 2 * v + 1), key=total)
        q = (total(v) and 2**64 * total(lighter) // total(v)) or 1
        j, f = divmod(k * q + q // 2, 2**64)
        z = (j * 0x9E3779B97F4A7C15 + v * 0xD1B54A32D192ED03 + salt) % 2**64
        z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
        start = sorted((0, z - q // 2, 2**64 - q))[1]
        return (heavier, k - j) if f < start else (lighter, j) if f < start + q else (heavier, k - j - 1)

    def place(k):
        v = 1
        while v < m:
            v, k = child(v, k)
        return numbers[v - m], k

    def counts(k, v=1):
        if v >= m:
            return collections.Counter({numbers[v - m]: k})
        taken, before = child(v, k)
        return counts(before, taken) + counts(k - before, taken ^ 1)

    place.counts = counts
    return place


def source_shuffle(bits, number, size, passes=0, inverse=False):
    k0, k1, c2, c3 = bits.key
    w = philox((passes % 2**32, passes >> 32, c2 ^ (number + 1), c3), (k0, k1))
    return network(size, [(w[r % 4] + r // 4 * 0x9E3779B9) % 2**32 for r in range(24)], inverse)


def mixture(bits, num, sizes, weights, shuffle=True, counts=False):
    stages = {int(start): each for start, each in weights.items()} if isinstance(weights, dict) else {0: weights}
    trees = {start: blend(bits, stages[start]) for start in sorted(stages)}

    def before(i):
        ends = [*list(trees)[1:], i]
        spans = [(start, min(end, i)) for start, end in zip(trees, ends, strict=True) if start < i]
        return sum(
            (trees[start].counts(end) - trees[start].counts(start) for start, end in spans), collections.Counter()
        )

    def element(i):
        a, k = trees[max(start for start in trees if start <= i)](i)
        passes, x = divmod(k if len(trees) == 1 else before(i)[a], sizes[a])
        return sum(sizes[:a]) + (source_shuffle(bits, a, sizes[a], passes)(x) if shuffle else x)

    return before(num).__getitem__ if counts else element


def shard_shuffle(bits, sizes, window=64, inverse=False):
    total, starts = sum(sizes), [0, *itertools.accumulate(sizes)]
    order = list(map(randperm(bits, len(sizes)), range(len(sizes))))
    line = [0, *itertools.accumulate(sizes[a] for a in order)]
    width = min(window, total, 2**20)
    lanes = sorted(range(width), key=lambda lane: f"{lane:020b}"[::-1])
    length = [total // width + (lane < total % width) for lane in range(width)]
    cuts = [0, *itertools.accumulate(length[lane] for lane in lanes)]

    def rotation(lane):
        return bits(4096 + lane, 2) * length[lane] >> 64

    def sample(i):
        turn, lane = divmod(i, width)
        point = cuts[lanes.index(lane)] + (turn + rotation(lane)) % length[lane]
        at = bisect.bisect_right(line, point) - 1
        return starts[order[at]] + source_shuffle(bits, order[at], sizes[order[at]])(point - line[at])

    def position(i):
        a = bisect.bisect_right(starts, i) - 1
        point = line[order.index(a)] + source_shuffle(bits, a, sizes[a], inverse=True)(i - starts[a])
        at = bisect.bisect_right(cuts, point) - 1
        return (point - cuts[at] - rotation(lanes[at])) % length[lanes[at]] * width + lanes[at]

    return position if inverse else sample


def horner(x, coefficients, real):
    return functools.reduce(lambda total, c: total * x + real(c), coefficients[::-1], real(0))


def negative_log(t, shift, real, d=1):
    m, e = math.frexp(t)
    m, e = (2 * m, e - 1) if m < float(real(math.sqrt(0.5))) else (m, e)
    f = d if -0.25 < d < 0.25 else real(m) - real(1)
    return real(shift - e) * real(0.6931471805599453) - f * horner(f, POLYNOMIALS[real.__name__]["log"], real)


def ratio(t, shift, real):
    w, pieces = negative_log(t, shift, real), POLYNOMIALS[real.__name__]["quantile"]
    if w < 8:
        return horner(w * real(0.25) - real(1), pieces[0], real)
    k = math.frexp(w)[1] - 3
    return horner(w / real(2 ** (k + 1)) - real(3), pieces[k], real)


def fractions(b, real=np.float64):
    """fraction(b) and fraction(~b)."""
    if real is np.float32:
        return [(real(each) + real(0.5)) * real(2**-32) for each in (b, 2**32 - 1 - b)]
    return [(each >> 32) * 2.0**-32 + (each % 2**32 + 0.5) * 2.0**-64 for each in (b, 2**64 - 1 - b)]


def normal(bits, mean, std, low, high, dtype):
    f32, f64 = np.float32, np.float64

    def single(i):
        word = bits(i, 1)
        k = word if word < 2**31 else 2**32 - 1 - word
        x, c = ((f32(count) + f32(0.5)) * f32(2**-31) for count in (k, 2**31 - 1 - k))
        z = x * ratio(c * (f32(2) - c), 0, f32)
        return float((z if word < 2**31 else -z) * f32(std) + f32(mean))

    if low is None and high is None and dtype != "float64":
        return single
    with mpmath.workdps(100):
        alpha, beta = (
            side * mpmath.inf if bound is None else (mpmath.mpf(bound) - mean) / std
            for bound, side in ((low, -1), (high, 1))
        )
        below, above = mpmath.ncdf(alpha), mpmath.ncdf(-beta)
        width = mpmath.ncdf(-alpha) - above if alpha > 0 else mpmath.ncdf(beta) - below
        s, t = (0 if end + width >= 2**-64 else 1 - mpmath.frexp(end + width)[1] for end in (below, above))
        p0, p1, r0, r1 = (float(mpmath.ldexp(*pair)) for pair in ((below, s), (width, s), (above, t), (width, t)))
        x0, x1 = float(2 * below - 1), float(2 * width)
    least = -math.inf if low is None else rounded(low, dtype, math.ceil) + 0.0
    most = math.inf if high is None else rounded(high, dtype, math.floor) + 0.0

    def double(i):
        word = bits(i, 2)
        u, v = fractions(word)
        z = (x0 + u * x1) * float(ratio((p0 + u * p1) * (r0 + v * r1), s + t - 2, f64))
        value = min(most, max(least, z * std + mean))
        return value if dtype == "float64" else float(f32(value))

    return double


def nlog(t, d=1):
    return float(negative_log(t, 0, np.float64, d))


def standard_exponential(b, real=np.float64):
    u, v = fractions(b, real)
    return negative_log(u, 0, real, -v)


def exp(x):
    x = max(x, -1000)
    k = math.floor(x * 1.4426950408889634 + 0.5)
    r = (x - k * (2977044472 * 2**-32)) - k * -4.2009150726810846e-11
    return float(Fraction(horner(r, [Fraction(1, math.factorial(n)) for n in range(14)], float)) * TWO**k)


def location_scale(bits, op, loc, scale, dtype):
    words, real = (2, np.float64) if dtype == "float64" else (1, np.float32)

    def element(i):
        b = bits(i, words)
        if op == "laplace":
            z = -standard_exponential(b, real) if b % 2 else standard_exponential(b + 1, real)
        else:
            z = standard_exponential(b, real)
        if op == "gumbel":
            z = negative_log(z, 0, real)
        value = float(z * real(scale) + real(loc))
        return max(value, 2.0 ** FLOATS[dtype][1]) if op == "exponential" else value

    return element


def accepted(bits, i, attempt, centre, first=0):
    k0, k1, c2, c3 = bits.key
    for a in range(first, first + 64):
        w = philox((i % 2**32, i >> 32, c2 ^ a, c3), (k0, k1))
        value, margin = attempt(w[0] + 2**32 * w[1], w[2] + 2**32 * w[3])
        if margin > 0:
            return value, margin
    return centre, 0


def gamma_parts(bits, i, alpha, m, first=0):
    """The value, and margin * decay."""
    centre, decay = (alpha - 1 / 3, 0) if alpha >= 1 else (alpha + 1 - 1 / 3, min(m * 2.0**1000, 1) / alpha)

    def attempt(b1, b2):
        t = normal(lambda *_: b1, 0.0, 1.0, None, None, "float64")(0) * (1 / math.sqrt(9 * centre))
        r = 1 + t
        if r <= 0:
            return None, 0
        excess = 3 * centre * (nlog(r, t) + t * (1 - t * (0.5 - t * (1 / 3))))
        return centre * (r * r * r), float(standard_exponential(b2)) - excess

    value, margin = accepted(bits, i, attempt, centre, first)
    return value, margin * decay


def gamma(bits, alpha, scale, dtype):
    if alpha == 1:
        return location_scale(bits, "exponential", 0, scale, dtype)

    def element(i):
        value, decayed = gamma_parts(bits, i, alpha, alpha)
        result = value * exp(-decayed) * scale
        return result if dtype == "float64" else rounded(result, "float32")

    return element


def beta(bits, alpha, beta, dtype):
    def element(i):
        a, a_decayed = gamma_parts(bits, i, alpha, min(alpha, beta))
        b, b_decayed = gamma_parts(bits, i, beta, min(alpha, beta), 64)
        lead = b_decayed - a_decayed
        a, b = (a * exp(lead), b) if lead < 0 else (a, b * exp(-lead))
        return a / (a + b) if dtype == "float64" else rounded(a / (a + b), "float32")

    return element


def poisson(bits, rate):
    greatest, centre = math.floor(rate + 12 * math.sqrt(rate)) + 20, math.floor(rate)
    if rate < 128:
        w = [1.0]
        for k in range(1, greatest + 1):
            w.append(w[k - 1] * (rate / k))
        return choice(bits, w)
    q = 0.931 + 2.53 * math.sqrt(rate)
    p, h = 0.02483 * q - 0.059, 1.13 + 1.1328 / (q - 3.4)

    def attempt(b1, b2):
        u, s = fractions(b1)[0], min(fractions(b1))
        k = centre + math.floor((2 * p / s + q) * (u - 0.5) + (rate - centre + 0.43))
        if not 16 <= k <= greatest:
            return k, 0
        y = fractions(b2)[0] * h * (s * s) / (p + q * (s * s))
        g = k - rate
        t, j = g * (1 / rate), 1 / k
        series = horner(j * j, [1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188], float)
        return k, 0.5 * nlog(y * y * (6.283185307179586 * k)) + (k * nlog(1 + t, t) + g - j * series)

    return lambda i: accepted(bits, i, attempt, centre)[0]


def elements(vector, call=0):
    """The array that a line of the vector file describes."""
    op, dtype, get = vector["op"], vector["dtype"], vector.get
    shape = get("shape") if "shape" in vector else [get("num", get("n"))]
    if op == "shard_shuffle" or get("counts"):
        shape = [len(get("sizes")) if get("counts") else sum(get("sizes"))]
    bits = bit_source(op, get("seed", 0), get("stream", 0), call)
    element = {
        "linspace": lambda: linspace(get("start"), get("stop"), get("num"), dtype, get("endpoint", True)),
        "full": lambda: full(get("value"), dtype),
        "uniform": lambda: uniform(bits, get("low", 0), get("high", 1), dtype),
        "randperm": lambda: randperm(bits, get("n"), get("inverse", False)),
        "bernoulli": lambda: bernoulli(bits, get("p", 0.5)),
        "choice": lambda: (choice if get("replace", True) else race)(bits, get("weights")),
        "mixture": lambda: mixture(bits, get("num"), get("sizes"), get("weights"), get("shuffle", True), get("counts")),
        "shard_shuffle": lambda: shard_shuffle(bits, get("sizes"), get("window", 64), get("inverse", False)),
        "normal": lambda: normal(bits, get("mean", 0.0), get("std", 1.0), get("low"), get("high"), dtype),
        "gamma": lambda: gamma(bits, get("alpha"), get("scale", 1), dtype),
        "beta": lambda: beta(bits, get("alpha"), get("beta"), dtype),
        "poisson": lambda: poisson(bits, get("rate")),
        **dict.fromkeys(
            ("exponential", "gumbel", "laplace"),
            lambda: location_scale(bits, op, get("loc", 0), get("scale", 1), dtype),
        ),
    }[op]()
    axes = [
        range(length)[slice(*part)] for length, part in zip(shape, get("select", [[None]] * len(shape)), strict=True)
    ]
    diag, values = get("diag", {"num": 0, "step": 0}), []
    for place in itertools.product(*axes):
        i = functools.reduce(lambda total, pair: total * pair[0] + pair[1], zip(shape, place, strict=True), 0)
        k, rest = divmod(i, diag["step"] + 1)
        values.append(diag["value"] if rest == 0 and k < diag["num"] else element(i))
    return np.array(values, np.float64 if dtype in FLOATS else np.int64).astype(numpy_dtype(dtype))
