"""The ViT's layers and their pullbacks, on arrays [row, feature] of vectors.

A pullback adds to the slopes of its inputs and parameters. Every lane has its own, which makes them
rows of the Jacobian and not their sum.
"""

import itertools
import math
from collections.abc import Callable

from hpcnqs.ansatz.machine_code.call import features
from hpcnqs.ansatz.machine_code.llvm import At, Function, Index, Memory, Vector, routine

_ROUNDER = 1.5 * 2**23  # adding it leaves a float32 no fractional bits


def _sums(
    code: Function,
    shape: tuple[int, int, int],
    term: Callable[[At, At, Index], Vector],
    finish: Callable[[At, At, Vector], None],
) -> None:
    """finish(i, j, Σ_k term(i, j, k)), a tile at a time that just fills the registers."""
    high, wide = (3, 8) if features().get("avx512f") else (1, 6)

    def tile(rows: list[At], columns: list[At]) -> None:
        cells = [(i, j) for j, i in itertools.product(columns, rows)]
        totals = code.loop(
            shape[2],
            lambda k, *sums: [s + term(*cell, k) for s, cell in zip(sums, cells, strict=True)],
            [code.constant(0)] * len(cells),
        )
        for cell, total in zip(cells, totals, strict=True):
            finish(*cell, total)

    code.tiles(shape[0], high, lambda rows: code.tiles(shape[1], wide, lambda c: tile(rows, c)))


def _adding(target: Memory, stride: int) -> Callable[[At, At, Vector], None]:
    def add(i: At, j: At, x: Vector) -> None:
        target[i * stride + j] += x

    return add


@routine
def clear(x: Memory, size: int) -> None:
    x.code.loop(size, lambda n: x.__setitem__(n, x.code.constant(0)))


@routine
def dense(
    x: Memory, kernel: Memory, bias: Memory, skip: Memory | None, y: Memory,
    rows: int, inputs: int, outputs: int, relu: bool,
) -> None:  # fmt: skip
    def finish(r: At, o: At, total: Vector) -> None:
        total += bias[o]
        total = total + skip[r * outputs + o] if skip else total
        y[r * outputs + o] = total.if_below(0, 0, total) if relu else total

    def term(r: At, o: At, i: Index) -> Vector:
        return x[r * inputs + i] * kernel[o * inputs + i]

    _sums(x.code, (rows, outputs, inputs), term, finish)


@routine
def dense_pullback(
    x: Memory, kernel: Memory, relu_output: Memory | None, dy: Memory,
    dx: Memory, dkernel: Memory, dbias: Memory, dskip: Memory | None,
    rows: int, inputs: int, outputs: int,
) -> None:  # fmt: skip
    code = x.code

    def entry(r: Index, o: Index) -> None:
        at = r * outputs + o
        if relu_output:
            dy[at] = (relu_output[at] * -1).if_below(0, dy[at], 0)
        dbias[o] += dy[at]
        if dskip:
            dskip[at] += dy[at]

    code.loop(rows, lambda r: code.loop(outputs, lambda o: entry(r, o)))
    _sums(
        code,
        (rows, inputs, outputs),
        lambda r, i, o: dy[r * outputs + o] * kernel[o * inputs + i],
        _adding(dx, inputs),
    )
    _sums(
        code,
        (outputs, inputs, rows),
        lambda o, i, r: dy[r * outputs + o] * x[r * inputs + i],
        _adding(dkernel, inputs),
    )


def _means(code: Function, dim: int, terms: Callable[[Index], list[Vector]], count: int) -> list:
    totals = code.loop(
        dim,
        lambda f, *sums: [s + x for s, x in zip(sums, terms(f), strict=True)],
        [code.constant(0)] * count,
    )
    return [total * (1 / dim) for total in totals]


def _standardise(x: Memory, rows: list[At], dim: int) -> list[tuple[At, Vector, Vector]]:
    """Each row's start, mean, and 1/σ. Rows go together since one alone would wait on its sum."""
    starts = [r * dim for r in rows]
    means = _means(x.code, dim, lambda f: [x[start + f] for start in starts], len(rows))

    def squares(f: Index) -> list[Vector]:
        centred = [x[start + f] - mean for start, mean in zip(starts, means, strict=True)]
        return [each * each for each in centred]

    variances = _means(x.code, dim, squares, len(rows))
    return list(zip(starts, means, [1 / (v + 1e-6).sqrt() for v in variances], strict=True))


@routine
def norm(x: Memory, scale: Memory, bias: Memory, y: Memory, rows: int, dim: int) -> None:
    def tile(chosen: list[At]) -> None:
        found = _standardise(x, chosen, dim)

        def feature(f: Index) -> None:
            gain, shift = scale[f], bias[f]
            for start, mean, inverse in found:
                y[start + f] = (x[start + f] - mean) * inverse * gain + shift

        x.code.loop(dim, feature)

    x.code.tiles(rows, 9 if features().get("avx512f") else 3, tile)


@routine
def over_sigma(x: Memory, spins: Memory, y: Memory, rows: int, dim: int, inputs: int) -> None:
    """Each row of y is that of the spins, and then a 1, over the σ of x."""

    def tile(chosen: list[At]) -> None:
        for r, (_, _, inverse) in zip(chosen, _standardise(x, chosen, dim), strict=True):
            for i in range(inputs):
                y[r * (inputs + 1) + i] = spins[r * inputs + i] * inverse
            y[r * (inputs + 1) + inputs] = inverse

    x.code.tiles(rows, 4, tile)


@routine
def norm_pullback(
    x: Memory, scale: Memory, dy: Memory, dx: Memory, dscale: Memory, dbias: Memory,
    rows: int, dim: int,
) -> None:  # fmt: skip
    def tile(chosen: list[At]) -> None:
        found = _standardise(x, chosen, dim)

        def parts(f: Index) -> list[tuple[At, Vector, Vector]]:
            return [(s + f, (x[s + f] - mean) * inverse, dy[s + f]) for s, mean, inverse in found]

        def pulls(f: Index) -> list[Vector]:
            return [v for _, u, slope in parts(f) for v in (slope * scale[f], slope * scale[f] * u)]

        means = _means(x.code, dim, pulls, 2 * len(found))

        def feature(f: Index) -> None:
            on_scale, on_bias = dscale[f], dbias[f]
            for n, (at, unit, slope) in enumerate(parts(f)):
                dx[at] += (slope * scale[f] - means[2 * n] - unit * means[2 * n + 1]) * found[n][2]
                on_scale, on_bias = on_scale + slope * unit, on_bias + slope
            dscale[f], dbias[f] = on_scale, on_bias

        x.code.loop(dim, feature)

    x.code.tiles(rows, 4, tile)


@routine
def attend(
    x: Memory, alpha: Memory, sources: Memory, y: Memory,
    rows: int, dim: int, heads: int, offsets: int, add: bool,
) -> None:  # fmt: skip
    """y[i] = Σ_k alpha[head, k] x[sources[i, k]]. Reversed sources give its pullback."""
    width = dim // heads

    def head(h: Index) -> None:
        weights, values, mixed = alpha.at(h * offsets), x.at(h * width), y.at(h * width)
        _sums(
            x.code,
            (rows, width, offsets),
            lambda i, f, k: values[sources.index(i * offsets + k) * dim + f] * weights[k],
            _adding(mixed, dim) if add else lambda i, f, v: mixed.__setitem__(i * dim + f, v),
        )

    x.code.loop(heads, head)


@routine
def alpha_pullback(
    x: Memory, sources: Memory, dy: Memory, dalpha: Memory,
    rows: int, dim: int, heads: int, offsets: int,
) -> None:  # fmt: skip
    code, width = x.code, dim // heads

    def head(h: Index, chosen: list[At]) -> None:
        def row(i: Index, *totals: Vector) -> list[Vector]:
            slopes = dy.at(i * dim + h * width)
            values = [x.at(sources.index(i * offsets + k) * dim + h * width) for k in chosen]
            return code.loop(
                width,
                lambda f, *sums: [s + slopes[f] * v[f] for s, v in zip(sums, values, strict=True)],
                totals,
            )

        totals = code.loop(rows, row, [code.constant(0)] * len(chosen))
        for k, total in zip(chosen, totals, strict=True):
            dalpha[h * offsets + k] += total

    code.loop(heads, lambda h: code.tiles(offsets, 9, lambda chosen: head(h, chosen)))


@routine
def pool(x: Memory, y: Memory, rows: int, dim: int, factor: float) -> None:
    _sums(
        x.code,
        (1, dim, rows),
        lambda _, f, r: x[r * dim + f],
        lambda _, f, total: y.__setitem__(f, total * factor),
    )


@routine
def pool_pullback(dy: Memory, dx: Memory, rows: int, dim: int, factor: float) -> None:
    add = _adding(dx, dim)
    dy.code.loop(rows, lambda r: dy.code.loop(dim, lambda f: add(r, f, dy[f] * factor)))


def _series(x: Vector, coefficients: list[float]) -> Vector:
    total = x.code.constant(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = total * x + coefficient
    return total


def _nearest(x: Vector) -> Vector:
    return x + _ROUNDER - _ROUNDER


def _remainder(x: Vector, whole: Vector, period: float) -> Vector:
    """x − whole·period. The period's first part is short, so that its product is exact."""
    short = round(period * 512) / 512
    return x - whole * short - whole * (period - short)


def _exp_of_negative(x: Vector) -> Vector:
    x = x.if_below(-80, -80, x)
    halvings = _nearest(x * (1 / math.log(2)))
    rest = _series(_remainder(x, halvings, math.log(2)), [1 / math.factorial(n) for n in range(8)])
    return rest * (halvings + (_ROUNDER + 127)).low_bits_as_exponent()


def _cos_and_sin(x: Vector) -> tuple[Vector, Vector]:
    half_turns = _nearest(x * (1 / math.pi))
    odd = half_turns - _nearest(half_turns * 0.5) * 2
    rest, sign = _remainder(x, half_turns, math.pi), odd * odd * -2 + 1
    cos, sin = (
        _series(rest * rest, [(-1) ** n / math.factorial(2 * n + first) for n in range(7)])
        for first in (0, 1)
    )
    return sign * cos, sign * sin * rest


def hyperbolic(a: Vector, b: Vector) -> tuple[Vector, tuple[Vector, Vector], tuple[Vector, Vector]]:
    """|a|, and cosh and sinh of a + ib times 2e^(−|a|), as real and imaginary parts."""
    sign = a.if_below(0, -1, 1)
    decay, (cos, sin) = _exp_of_negative(sign * a * -2), _cos_and_sin(b)
    even, odd = decay + 1, sign - sign * decay
    return sign * a, (even * cos, odd * sin), (odd * cos, even * sin)
