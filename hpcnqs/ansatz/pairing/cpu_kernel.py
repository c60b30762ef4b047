"""Tableaus as machine code for the CPU at hand, in float32, with one term in each vector lane.

The matrices are so small that LAPACK and XLA reach a tenth of a core's arithmetic rate on them.
`tableau` stays the definition, and `cpu_terms` holds these kernels equal to it.

The inverse comes from the exchange steps of Gauss and Jordan, with partial pivoting. Each lane has
its own pivots, so rows are not swapped, and the result is put in order at the end.
"""

import functools

from hpcnqs.ansatz.machine_code.call import Call
from hpcnqs.ansatz.machine_code.complex_numbers import (
    Complex,
    Entries,
    Matrix,
    Place,
    Receiver,
    copy,
    less_product,
)
from hpcnqs.ansatz.machine_code.llvm import LANES, At, Index, Memory, Vector

_PANEL = 4  # columns whose steps reach the others in one product


def row_length(n: int) -> int:
    """In memory. Rows that are a power of two apart would share few lines of the cache."""
    return n | 1


class _Inversion:
    """Of the n×n matrix A, which it destroys."""

    def __init__(self, A: Matrix, n: int, scratch: Memory, pivots: Memory) -> None:
        """`pivots` gets the n pivots' squared moduli, and then the determinant's phase."""
        self.A, self.n, self.code, self.pivots = A, n, scratch.code, pivots
        self.is_free = scratch  # by row: 1 until it has been a pivot, and then −1
        self.pivot_rows = scratch.at(n)  # by column
        self.taken = Matrix(scratch.at(2 * n), n)  # a panel's pivot rows
        self.phase = Matrix(pivots.at(n), 1)

    @staticmethod
    def scratch_size(n: int) -> int:
        return 2 * n + 2 * _PANEL * n

    def exchange_all(self) -> None:
        code = self.code
        code.loop(self.n, lambda i: self.is_free.__setitem__(i, code.constant(1)))
        self.phase[0, 0] = Complex.constant(code, 1)
        code.tiles(self.n, _PANEL, self._panel)

    def put_in_order(self, inverse: Matrix) -> None:
        """Column k's pivot row has become row k of the inverse, and the other way round."""
        code, n = self.code, self.n

        def row(k: Index, lane: Index) -> None:
            rows, out = self.pivot_rows.in_lane(lane), inverse.in_lane(lane)
            source = self.A.from_entry(rows[k].as_index(), 0).in_lane(lane)
            code.loop(n, lambda j: out.put((k, rows[j].as_index()), source[0, j]))

        code.loop(n, lambda k: code.loop(LANES, lambda lane: row(k, lane)))

    def _panel(self, columns: list[At]) -> None:
        for number, k in enumerate(columns):
            taken = self.taken.from_entry(number, 0)
            self._take_row(k, taken, self._choose_row(k))
            self._exchange(k, taken, columns)
        panel = self.A.from_entry(0, columns[0])
        less_product((self.n, self.n, len(columns)), self.A.get, panel, self.taken, self.A.put)

    def _choose_row(self, k: At) -> Vector:
        """Notes the free row with the largest entry, and returns the sign of moving it up."""

        def look(i: Index, *carry: Vector) -> list[Vector]:
            most, row, sign, this_row, this_sign = carry
            size = self.A[i, k].squared_modulus() * self.is_free[i]
            pairs = (size, most), (this_row, row), (this_sign, sign)
            best = [most.if_below(size, new, old) for new, old in pairs]
            return [*best, this_row + 1, this_sign * self.is_free[i] * -1]

        start = [self.code.constant(x) for x in (0, 0, 1, 0, 1)]
        self.pivots[k], self.pivot_rows[k], sign, *_ = self.code.loop(self.n, look, start)
        return sign

    def _take_row(self, k: At, taken: Matrix, sign: Vector) -> None:
        """Moves it out of A, and leaves a 1 in the pivot's place."""
        code = self.code

        def in_lane(lane: Index) -> None:
            i = self.pivot_rows.in_lane(lane)[k].as_index()
            row = self.A.from_entry(i, 0).in_lane(lane)
            copy(code, (1, self.n), row.get, taken.in_lane(lane).put)
            copy(code, (1, self.n), lambda _: Complex.constant(code, 0), row.put)
            row[0, k] = Complex.constant(code, 1)
            self.is_free.in_lane(lane)[i] = code.constant(-1)

        code.loop(LANES, in_lane)
        self.phase[0, 0] *= taken[0, k] * (sign / self.pivots[k].sqrt())

    def _exchange(self, k: At, taken: Matrix, columns: list[At]) -> None:
        """Within the panel. Then `taken` holds zeros there, so that the product spares it."""
        A, over_pivot = self.A, taken[0, k].reciprocal()
        others = [(j, taken[0, j] * over_pivot) for j in columns if j is not k]

        def row(i: Index) -> None:
            factor = A[i, k]
            A[i, k] = factor * over_pivot
            for j, entry in others:
                A[i, j] = A[i, j].less(factor, entry)

        self.code.loop(self.n, row)
        for j in columns:
            taken[0, j] = Complex.constant(self.code, 0)


@functools.cache
def tableaus(N: int, n: int, with_blocks: bool) -> tuple[str, int]:
    """The target for N sites of which n are up, and the vectors of scratch that it needs.

    Operands: f as [group, row, column, part, lane], and each sample's order of its columns.
    Results, by sample and group: the pivots, A⁻¹, and the blocks as complex [2, 2, down, up, lane].
    """
    call, downs = Call(), N - n
    code, samples, groups = call.code, call.length(1), call.length(0)
    width = row_length(n)
    size, scratch = 2 * n * width, call.result(3)
    A, UU, bottom = (Matrix(scratch.at(k * size), width) for k in range(3))

    def one(group: Index, sample: Index) -> None:
        f = Matrix(call.operand(0, shared=False).at(group * (2 * N * 2 * n)), 2 * n)
        order, number = call.operand(1, "i64").at(sample * (2 * n)), sample * groups + group
        inverse = Matrix(call.result(1).at(number * (2 * n * width)), width)
        U, D = order, order.at(n)

        def of_f(rows: Memory, columns: Memory) -> Entries:
            return lambda place: f[rows.index(place[0]), columns.index(place[1])]

        def block(a: int, b: int) -> Receiver:
            all_four = Matrix(call.result(2).at(number * (8 * downs * n)), n)
            mine = all_four.from_entry((2 * a + b) * downs, 0)
            return lambda place, x: mine.from_entry(*place).memory.store_interleaved(x.real, x.imag)

        def zero(_: Place) -> Complex:
            return Complex.constant(code, 0)

        def as_bottom(place: Place, negative: Complex) -> None:
            bottom[place] = x = negative * -1
            block(1, 1)(place, x)

        copy(code, (n, n), of_f(U, D), A.put)
        inversion = _Inversion(A, n, scratch.at(3 * size), call.result(0).at(number * (n + 2)))
        inversion.exchange_all()
        if not with_blocks:
            return
        inversion.put_in_order(inverse)
        shape, DD = (downs, n, n), A  # whose room is free now
        copy(code, (downs, n), inverse.get, block(0, 1))
        copy(code, (downs, n), of_f(D, D), DD.put)
        less_product(shape, zero, DD, inverse, as_bottom)
        copy(code, (n, n), of_f(U, U), UU.put)
        less_product(shape, zero, inverse, UU, block(0, 0))
        less_product(shape, of_f(D, U), bottom, UU, block(1, 0))

    code.loop(samples, lambda sample: code.loop(groups, lambda group: one(group, sample)))
    return call.register(), 3 * size + _Inversion.scratch_size(n)


@functools.cache
def scatter(n: int) -> str:
    """The target that adds cotangent × (A⁻¹)ᵀ of each lane to its places in an array.

    Operands: A⁻¹ by [sample, group], cotangents by [row of O, sample, group], then the places of
    A's rows and of its columns as [row of O, sample, group, lane, 2, n], and the array, which is
    also the first result.
    """
    call = Call()
    code, count = call.code, call.length(0)
    width, summed = row_length(n), call.result(0).scalars()
    slopes = Matrix(call.result(1), width)

    def one(matrix: Index, number: Index) -> None:
        inverse = Matrix(call.operand(0, shared=False).at(matrix * (2 * n * width)), width)
        cotangent = Matrix(call.operand(1, shared=False), 1)[number, 0]
        copy(code, (n, n), lambda place: inverse[place[::-1]] * cotangent, slopes.put)

        def row(i: Index, lane: Index) -> None:
            places = call.operand(2, "i64").at((number * LANES + lane) * (2 * n))
            start = summed.at(places.index(i) * 2)

            def add(place: Place, x: Complex) -> None:
                entry = start.at(places.index(place[1] + n) * 2)
                entry[0], entry[1] = entry[0] + x.real, entry[1] + x.imag

            copy(code, (1, n), slopes.from_entry(i, 0).in_lane(lane).get, add)

        code.loop(n, lambda i: code.loop(LANES, lambda lane: row(i, lane)))

    code.loop(call.length(1), lambda row: code.loop(count, lambda m: one(m, row * count + m)))
    return call.register()
