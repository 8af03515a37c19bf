"""Vectors of float32 that stay in registers.

numba vectorises loops over memory, but a sparse row needs an accumulator that outlives a loop. These
intrinsics emit LLVM's portable vector type, which becomes AVX2, AVX-512 or NEON code as the processor
allows. Arrays are flat and contiguous, offsets count elements, and nothing is bounds-checked.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils, codegen
from numba.extending import intrinsic, models, overload, register_model

TILE = 64  # cases side by side: eight AVX2 registers, enough to hide the latency of a multiply-add
OCTET = 8


def _vector_unit() -> tuple[int, int]:
    features = config.CPU_FEATURES if config.CPU_FEATURES is not None else codegen.get_host_cpu_features()
    present = features.split(",")
    return (16, 32) if "+avx512f" in present else (8, 16) if "+avx" in present else (4, 32)


# The float32s in one register, and the registers, of the processor that numba compiles for. The last is NEON.
LANES, REGISTERS = _vector_unit()

_FLOAT, _INT = ir.FloatType(), ir.IntType(32)


class Vector(types.Type):
    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(f"float32x{width}")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(_FLOAT, vector.width))


class _Emitter:
    """Shorthand over llvmlite's builder, for the body of one intrinsic."""

    def __init__(self, context: Any, builder: Any, signature: Any) -> None:
        self.context, self.ir, self.signature = context, builder, signature

    def address(self, array: Any, offset: Any, width: int, argument: int = 0) -> Any:
        data = self.context.make_array(self.signature.args[argument])(self.context, self.ir, array).data
        return self.ir.bitcast(self.ir.gep(data, [offset]), ir.VectorType(_FLOAT, width).as_pointer())

    def load(self, array: Any, offset: Any, width: int, argument: int = 0) -> Any:
        return self.ir.load(self.address(array, offset, width, argument), align=4)

    def step(self, offset: Any, stride: Any, times: int) -> Any:
        return self.ir.add(offset, self.ir.mul(stride, stride.type(times)))

    def pick(self, a: Any, b: Any, lanes: Any) -> Any:
        lanes = list(lanes)
        return self.ir.shuffle_vector(a, b, ir.Constant(ir.VectorType(_INT, len(lanes)), lanes))

    def runs(self, vector: Any, run: int) -> list[Any]:
        return [self.pick(vector, vector, range(i, i + run)) for i in range(0, vector.type.count, run)]

    def joined(self, parts: list[Any]) -> Any:
        while len(parts) > 1:
            lanes = range(2 * parts[0].type.count)
            parts = [self.pick(*pair, lanes) for pair in zip(parts[::2], parts[1::2], strict=True)]
        return parts[0]

    def splat(self, scalar: Any, width: int) -> Any:
        single = self.ir.insert_element(ir.Constant(ir.VectorType(_FLOAT, 1), None), scalar, _INT(0))
        return self.pick(single, single, [0] * width)

    def fma(self, a: Any, b: Any, c: Any) -> Any:
        name = f"llvm.fmuladd.v{a.type.count}f32"
        function = cgutils.get_or_insert_function(self.ir.module, ir.FunctionType(a.type, [a.type] * 3), name)
        return self.ir.call(function, [a, b, c])


def _emit(signature: Any, body: Callable[..., Any]) -> tuple[Any, Any]:
    def generate(context: Any, builder: Any, actual: Any, arguments: Any) -> Any:
        result = body(_Emitter(context, builder, actual), *arguments)
        return context.get_dummy_value() if signature.return_type == types.void else result

    return signature, generate


@intrinsic(prefer_literal=True)
def load(_: Any, array: Any, offset: Any, width: Any) -> Any:
    lanes = width.literal_value
    return _emit(Vector(lanes)(array, types.intp, width), lambda e, a, at, _: e.load(a, at, lanes))


@intrinsic
def store(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    def body(e: _Emitter, a: Any, at: Any, value: Any) -> None:
        e.ir.store(value, e.address(a, at, vector.width), align=4)

    return _emit(types.void(array, types.intp, vector), body)


@intrinsic(prefer_literal=True)
def splat(_: Any, value: Any, width: Any) -> Any:
    """The same number in every lane."""
    lanes = width.literal_value
    return _emit(Vector(lanes)(types.float32, width), lambda e, scalar, _: e.splat(scalar, lanes))


@intrinsic(prefer_literal=True)
def prefetch(_: Any, array: Any, offset: Any, width: Any) -> Any:
    """Ask for a vector that is needed soon. It may lie outside the array."""
    size = width.literal_value

    def body(e: _Emitter, a: Any, at: Any, _: Any) -> None:
        pointer = ir.IntType(8).as_pointer()
        kind = ir.FunctionType(ir.VoidType(), [pointer, _INT, _INT, _INT])
        function = cgutils.get_or_insert_function(e.ir.module, kind, "llvm.prefetch.p0")
        for line in range(0, size, 2 * OCTET):
            address = e.ir.bitcast(e.address(a, e.ir.add(at, at.type(line)), OCTET), pointer)
            e.ir.call(function, [address, _INT(0), _INT(2), _INT(1)])  # to read, into the second cache, data

    return _emit(types.void(array, types.intp, width), body)


@intrinsic
def item(_: Any, array: Any, offset: Any) -> Any:
    """array[offset], without the test for a negative index."""

    def body(e: _Emitter, a: Any, at: Any) -> Any:
        return e.ir.load(e.ir.gep(e.context.make_array(array)(e.context, e.ir, a).data, [at]))

    return _emit(array.dtype(array, types.intp), body)


@intrinsic
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a b + c, where `a` may be a scalar."""
    if isinstance(a, Vector):
        return _emit(c(a, b, c), _Emitter.fma)
    return _emit(c(types.float32, b, c), lambda e, x, y, z: e.fma(e.splat(x, c.width), y, z))


@intrinsic
def maximum(_: Any, a: Any, b: Any) -> Any:
    """The larger in each lane; NaN where `a` is NaN."""
    return _emit(a(a, b), lambda e, x, y: e.ir.select(e.ir.fcmp_ordered(">", y, x), y, x))


@intrinsic
def where_positive(_: Any, test: Any, values: Any) -> Any:
    """`values` in the lanes where `test` is above zero, and zero elsewhere."""

    def body(e: _Emitter, tested: Any, kept: Any) -> Any:
        zero = ir.Constant(kept.type, None)
        return e.ir.select(e.ir.fcmp_ordered(">", tested, zero), kept, zero)

    return _emit(values(test, values), body)


@intrinsic
def lane_sum(_: Any, vector: Any) -> Any:
    def body(e: _Emitter, total: Any) -> Any:
        while half := total.type.count // 2:
            total = e.ir.fadd(e.pick(total, total, range(half)), e.pick(total, total, range(half, 2 * half)))
        return e.ir.extract_element(total, _INT(0))

    return _emit(types.float32(vector), body)


@intrinsic
def partial_dot(_: Any, a: Any, b: Any) -> Any:
    """Eight numbers whose sum is the dot product of two tile rows."""

    def body(e: _Emitter, x: Any, y: Any) -> Any:
        pairs = list(zip(e.runs(x, OCTET), e.runs(y, OCTET), strict=True))
        sums = [e.ir.fmul(*pair) for pair in pairs[:2]]  # two chains halve the latency
        for index, pair in enumerate(pairs[2:]):
            sums[index % 2] = e.fma(*pair, sums[index % 2])
        return e.ir.fadd(*sums)

    return _emit(Vector(OCTET)(a, b), body)


@intrinsic
def add_dot(_: Any, array: Any, offset: Any, a: Any, b: Any) -> Any:
    """Add LANES numbers, whose sum is the dot product of `a` and `b`, to those at `offset`."""

    def body(e: _Emitter, sums: Any, at: Any, x: Any, y: Any) -> None:
        total = e.load(sums, at, LANES)
        for pair in zip(e.runs(x, LANES), e.runs(y, LANES), strict=True):
            total = e.fma(*pair, total)
        e.ir.store(total, e.address(sums, at, LANES), align=4)

    return _emit(types.void(array, types.intp, a, b), body)


@intrinsic
def register_sums(_: Any, vectors: Any) -> Any:
    """The sum of each run of LANES in a tuple of vectors, as one vector."""
    count = len(vectors) * vectors.dtype.width // LANES

    def body(e: _Emitter, given: Any) -> Any:
        parts = [part for vector in cgutils.unpack_tuple(e.ir, given) for part in e.runs(vector, LANES)]
        half = LANES // 2
        while half:  # each round halves the runs, and packs those of two registers into one
            pairs = list(zip(parts[::2], parts[1::2], strict=False))
            size = parts[0].type.count * (2 if pairs else 1)
            low = [lane for lane in range(size) if not lane & half]
            parts = [
                e.ir.fadd(e.pick(*pair, low), e.pick(*pair, [lane + half for lane in low]))
                for pair in pairs or [(parts[0], parts[0])]
            ]
            half //= 2
        return e.joined(parts)

    return _emit(Vector(count)(vectors), body)


@intrinsic
def octet_sums(_: Any, array: Any, offset: Any) -> Any:
    """The sums of eight consecutive runs of eight."""

    def body(e: _Emitter, a: Any, at: Any) -> Any:
        quads = [e.load(a, e.ir.add(at, at.type(4 * index)), 4) for index in range(16)]
        rows = [
            e.ir.fadd(
                *(e.pick(quads[2 * run + half], quads[2 * run + 8 + half], range(8)) for half in (0, 1))
            )
            for run in range(4)
        ]
        evens_and_odds = ([0, 2, 8, 10, 4, 6, 12, 14], [1, 3, 9, 11, 5, 7, 13, 15])
        while len(rows) > 1:
            pairs = zip(rows[::2], rows[1::2], strict=True)
            rows = [e.ir.fadd(*(e.pick(*pair, lanes) for lanes in evens_and_odds)) for pair in pairs]
        return rows[0]

    return _emit(Vector(OCTET)(array, types.intp), body)


@intrinsic
def power_of_two(_: Any, exponents: Any) -> Any:
    """2^n, for whole n from −126 to 127."""

    def body(e: _Emitter, n: Any) -> Any:
        # Adding 2^23 leaves the biased exponent in the low bits; unlike a cast, that is defined for NaN.
        whole = ir.VectorType(_INT, exponents.width)
        bits = e.ir.bitcast(e.ir.fadd(n, e.splat(_FLOAT(2.0**23 + 127), exponents.width)), whole)
        return e.ir.bitcast(e.ir.shl(bits, ir.Constant(whole, [23] * exponents.width)), n.type)

    return _emit(exponents(exponents), body)


@intrinsic(prefer_literal=True)
def load_runs(_: Any, array: Any, offset: Any, stride: Any, run: Any, width: Any) -> Any:
    """A vector of `width` made of runs of `run`, which start `stride` apart."""
    length, size = run.literal_value, width.literal_value

    def body(e: _Emitter, a: Any, at: Any, apart: Any, *_: Any) -> Any:
        return e.joined([e.load(a, e.step(at, apart, index), length) for index in range(size // length)])

    return _emit(Vector(size)(array, types.intp, types.intp, run, width), body)


@intrinsic(prefer_literal=True)
def store_runs(_: Any, array: Any, offset: Any, stride: Any, run: Any, vector: Any) -> Any:
    """The inverse of `load_runs`."""
    length = run.literal_value

    def body(e: _Emitter, a: Any, at: Any, apart: Any, _: Any, value: Any) -> None:
        for index, part in enumerate(e.runs(value, length)):
            e.ir.store(part, e.address(a, e.step(at, apart, index), length), align=4)

    return _emit(types.void(array, types.intp, types.intp, run, vector), body)


@intrinsic
def transpose_octets(_: Any, source: Any, starts: Any, shift: Any, target: Any, offset: Any) -> Any:
    """Transpose the runs of eight at source[start + shift], for a tuple of eight starts, into tile rows."""

    def body(e: _Emitter, a: Any, firsts: Any, by: Any, b: Any, at: Any) -> None:
        places = [e.ir.add(first, by) for first in cgutils.unpack_tuple(e.ir, firsts)]
        for half in (0, 4):
            # Loading halves straight into place spares the slow shuffles across 128-bit lanes.
            quads = [e.load(a, e.ir.add(place, place.type(half)), 4) for place in places]
            rows = [e.pick(quads[row], quads[row + 4], range(OCTET)) for row in range(4)]
            for _ in range(2):
                zips = ([0, 8, 1, 9, 4, 12, 5, 13], [2, 10, 3, 11, 6, 14, 7, 15])
                rows = [e.pick(rows[row], rows[row + 2], lanes) for row in range(2) for lanes in zips]
            for index, row in enumerate(rows):
                place = e.ir.add(at, at.type((half + index) * TILE))
                e.ir.store(row, e.address(b, place, OCTET, argument=3), align=4)

    return _emit(types.void(source, starts, types.intp, target, types.intp), body)


def _define_operator(symbol: Callable[..., Any], instruction: str) -> None:
    @intrinsic
    def apply(_: Any, a: Any, b: Any) -> Any:
        return _emit(a(a, b), lambda e, x, y: getattr(e.ir, instruction)(x, y))

    @overload(symbol, strict=False)
    def resolve(a: Any, b: Any) -> Any:
        return (lambda a, b: apply(a, b)) if isinstance(a, Vector) and a == b else None


for _symbol, _instruction in (
    (operator.add, "fadd"),
    (operator.sub, "fsub"),
    (operator.mul, "fmul"),
    (operator.truediv, "fdiv"),
):
    _define_operator(_symbol, _instruction)
