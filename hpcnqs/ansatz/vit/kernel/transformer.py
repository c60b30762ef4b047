"""The ViT's amplitudes and the rows of its Jacobian, in float32."""

from collections.abc import Mapping
from functools import cached_property

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from hpcnqs.ansatz.machine_code.call import Call
from hpcnqs.ansatz.machine_code.llvm import LANES, Index, Memory, Vector
from hpcnqs.ansatz.vit.kernel import layers
from hpcnqs.ansatz.vit.kernel.tape import Tape, Tensor
from hpcnqs.ansatz.vit.network import Transformer
from hpcnqs.lattices.square import torus

Complex = tuple[Vector, Vector]
_THETA, _ORDER, _SOURCES, _PHASES, _SPINS, _COTANGENTS = range(6)  # operands
_FOLDED = _COTANGENTS  # in its place, where only amplitudes are asked for
_FOUND, _SCRATCH, _SLOPES = range(3)  # results
_NUMBERS = 5  # that an amplitude leaves: Σ|a|, Π 2e^(−|a|) cosh(a + ib), and F


class Kernel:
    lanes = LANES

    def __init__(self, module: Transformer, starts: Mapping[str, int], size: int) -> None:
        """`starts` has each parameter's place in θ."""
        self.module, self.starts, self.size = module, starts, size
        side = module.L // module.patch
        x, y = torus(side).cells()
        u, v = (each - module.window // 2 for each in torus(module.window or side).cells())
        sources = [torus(side).site(x[:, None] + s * u, y[:, None] + s * v) for s in (-1, 1)]
        order = module.patches(np.arange(module.L**2))[..., 0].T
        self._constants = order, np.array(sources, np.int64), module.phases()
        self._patches, self._offsets = side**2, len(u)
        self._has_momentum = module.turns().any()

    def log_amplitudes(self, theta: Array, spins: Array) -> Array:
        """Of spins [batch, N], as complex128."""
        name, scratch = self._amplitude_target
        found, _ = jax.ffi.ffi_call(
            name,
            (
                jax.ShapeDtypeStruct((-(-len(spins) // LANES), _NUMBERS, LANES), jnp.float64),
                scratch,
            ),
        )(theta, *self._constants, spins.astype(jnp.int8), self._folded(theta))
        modulus, real, imag, *F = found.swapaxes(0, 1).reshape(_NUMBERS, -1)[:, : len(spins)]
        modulus += jnp.log(jnp.hypot(real, imag)) - self.module.dim * np.log(2)
        log_psi = jax.lax.complex(modulus, jnp.arctan2(imag, real))
        if self._has_momentum:
            log_psi += self.module.log_momentum_factor(jax.lax.complex(*F), spins)
        return log_psi

    def rows(self, theta: Array, images: Array, cotangents: Array) -> Array:
        """Re Σ_g c ∂ log Ψ(images) for c [sample, row, g], and up to `LANES` samples."""
        (name, scratch), (samples, parts, _) = self._jacobian_target, cotangents.shape
        lanes = np.minimum(np.arange(LANES), samples - 1)
        spins, c = images[lanes].swapaxes(0, 1).reshape(-1, images.shape[-1]), cotangents[lanes].T
        found, *_ = jax.ffi.ffi_call(
            name, (jax.ShapeDtypeStruct((parts, self.size, LANES), jnp.float32), scratch, scratch)
        )(
            theta,
            *self._constants,
            spins.astype(jnp.int8),
            jnp.stack([c.real, c.imag], 2).astype(jnp.float32),
        )
        return found.transpose(2, 0, 1)[:samples]

    def _folded(self, theta: Array) -> Array:
        """Bias and kernel of the first values, which are linear in (spins, 1)/σ."""

        def weights(name: str, columns: int = 1) -> Array:
            start = self.starts[name]
            return theta[start : start + self.module.dim * columns].reshape(-1, columns)

        embed = jnp.hstack([weights("embed/kernel", self.module.patch**2), weights("embed/bias")])
        scale, shift = (weights(f"layer_0/attention_norm/{name}") for name in ("scale", "bias"))
        normed = jnp.hstack([shift, scale * (embed - embed.mean(axis=0))])
        values = weights("layer_0/value/kernel", self.module.dim) @ normed
        bias = values[:, :1] + weights("layer_0/value/bias")
        return jnp.concatenate([bias.ravel(), values[:, 1:].ravel()])

    def _first_values(self, call: Call, tape: Tape, patches: Tensor, x: Tensor) -> Tensor:
        scaled = tape.scratch.new("scaled", x.rows, patches.dim + 1)
        values = tape.scratch.new("values", x.rows, x.dim)
        at, folded = tape.values, call.operand(_FOLDED)
        layers.over_sigma(at(x), at(patches), at(scaled), x.rows, x.dim, patches.dim)
        shape = (x.rows, scaled.dim, x.dim)
        layers.dense(at(scaled), folded.at(x.dim), folded, None, at(values), *shape, False)
        return values

    def _network(self, call: Call, tape: Tape, block: Index) -> tuple[Tensor, Tensor, Tensor]:
        """A block of spins to the output vectors y, and to a and b of log cosh(a + ib)."""
        vit, d, sources = self.module, self.module.dim, call.operand(_SOURCES, "i64")
        patches = tape.scratch.new("spins", self._patches, vit.patch**2)
        spins, order = call.operand(_SPINS, "i8"), call.operand(_ORDER, "i64")
        tape.values(patches).fill_lanes(spins, block * LANES, call.length(_SPINS), order, vit.L**2)
        x = tape.dense("embed", patches, d, "stream")
        for n in range(vit.layers):
            layer = f"layer_{n}"
            if n == 0 and not tape.scratch.keep:
                values = self._first_values(call, tape, patches, x)
            else:
                normed = tape.norm(f"{layer}/attention_norm", x, "narrow")
                values = tape.dense(f"{layer}/value", normed, d, "values")
            mixed = tape.attend(
                f"{layer}/alpha", values, sources, vit.heads, self._offsets, "narrow"
            )
            x = tape.dense(f"{layer}/mix", mixed, d, "stream", skip=x)
            normed = tape.norm(f"{layer}/feed_forward_norm", x, "narrow")
            wide = tape.dense(f"{layer}/widen", normed, 2 * d, "wide", relu=True)
            if n == vit.layers - 1 and not self._has_momentum:
                x, wide = (tape.pool(each, 1 / x.rows, "pooled") for each in (x, wide))
            x = tape.dense(f"{layer}/narrow", wide, d, "stream", skip=x)
        z = tape.norm("head/norm", tape.pool(x, self._patches / x.rows, "z"), "z")
        a, b = (
            tape.norm(f"head/{part}_norm", tape.dense(f"head/{part}", z, d, part), part)
            for part in ("real", "imag")
        )
        return x, a, b

    def _F(self, call: Call, y: Memory) -> list[Vector]:
        phases, zero = call.operand(_PHASES), [call.code.constant(0)] * 2

        def add(j: Index, *F: Vector) -> list[Vector]:
            first = y[j * self.module.dim]
            return [F[n] + first * phases[j + n * self._patches] for n in range(2)]

        return call.code.loop(self._patches, add, zero) if self._has_momentum else zero

    @cached_property
    def _amplitude_target(self) -> tuple[str, jax.ShapeDtypeStruct]:
        call = Call()
        tape = Tape(call.operand(_THETA), self.starts, call.result(_SCRATCH), keep=False)

        def block(number: Index) -> None:
            y, a, b = map(tape.values, self._network(call, tape, number))

            def factor(f: Index, modulus: Vector, real: Vector, imag: Vector) -> list[Vector]:
                size, cosh, _ = layers.hyperbolic(a[f], b[f])
                product = _times((real, imag), (cosh[0].as_double(), cosh[1].as_double()))
                return [modulus + size.as_double(), *product]

            start = [call.code.constant(n, "double") for n in (0, 1, 0)]
            found = call.code.loop(self.module.dim, factor, start)
            found += [part.as_double() for part in self._F(call, y)]
            for n, each in enumerate(found):
                call.result(_FOUND, "double")[number * _NUMBERS + n] = each

        call.code.loop(call.length(_FOUND, of_result=True), block)
        return call.register(), jax.ShapeDtypeStruct((tape.scratch.size, LANES), jnp.float32)

    @cached_property
    def _jacobian_target(self) -> tuple[str, jax.ShapeDtypeStruct]:
        call = Call()
        tape = Tape(call.operand(_THETA), self.starts, call.result(_SCRATCH), keep=True)
        gradient, slopes = call.result(_FOUND), call.result(_SLOPES)
        parts = call.length(_FOUND, of_result=True)
        call.code.loop(parts, lambda part: layers.clear(gradient.at(part * self.size), self.size))

        def image(number: Index) -> None:
            outputs = self._network(call, tape, number)

            def row(part: Index) -> None:
                c = call.operand(_COTANGENTS, shared=False).at((number * parts + part) * 2)
                layers.clear(slopes, tape.scratch.size)
                y, a, b = map(tape.values, outputs)
                dy, da, db = (slopes.at(x.start) for x in outputs)

                def feature(f: Index) -> None:
                    _, cosh, sinh = layers.hyperbolic(a[f], b[f])
                    real, imag = _times((c[0], c[1]), _over(sinh, cosh))
                    da[f], db[f] = real, imag * -1

                call.code.loop(self.module.dim, feature)
                if self._has_momentum:
                    self._pull_back_F(call, (c[0], c[1]), y, dy)
                tape.pull_back(slopes, gradient.at(part * self.size))

            call.code.loop(parts, row)

        call.code.loop(call.length(_COTANGENTS), image)
        return call.register(), jax.ShapeDtypeStruct((tape.scratch.size, LANES), jnp.float32)

    def _pull_back_F(self, call: Call, c: Complex, y: Memory, dy: Memory) -> None:
        phases, (real, imag) = call.operand(_PHASES), self._F(call, y)
        if self.module.momentum_factor != "log":  # Re(c · i Im w) = Re(i Im c · w)
            c = (call.code.constant(0), c[1])
        ratio = _over(c, (real, imag))

        def patch(j: Index) -> None:
            dy[j * self.module.dim] = _times(ratio, (phases[j], phases[j + self._patches]))[0]

        call.code.loop(self._patches, patch)


def _times(x: Complex, y: Complex) -> Complex:
    return x[0] * y[0] - x[1] * y[1], x[0] * y[1] + x[1] * y[0]


def _over(x: Complex, y: Complex) -> Complex:
    """0 where y is: there Ψ is 0, and has no share in ψ."""
    square = y[0] * y[0] + y[1] * y[1]
    inverse = square.if_below(1e-36, 0, 1 / square)
    return _times(x, (y[0] * inverse, y[1] * inverse * -1))
