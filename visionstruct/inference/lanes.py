"""A run of float32 values that compiled code keeps in vector registers.

numba vectorises only long loops, and those keep their sums in memory. Nothing here checks an index.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.extending import intrinsic, models, register_model

from visionstruct.persistence.compiled_cache import njit

# Two of the widest registers, so that their sums overlap. With more, the sums spill to memory.
LANES = 32 if binding.get_host_cpu_features().get("avx512f") else 16
_VECTOR = ir.VectorType(ir.FloatType(), LANES)


class _Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__("Lanes")


@register_model(_Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Lanes) -> None:
        super().__init__(manager, kind, _VECTOR)


def _typed(result: types.Type, given: tuple[types.Type, ...], emit: Callable[..., Any]) -> Any:
    """What `intrinsic` asks for. `emit` takes the builder, then each value or array's pointer."""

    def generate(context: Any, builder: ir.IRBuilder, _: Any, values: list[Any]) -> Any:
        plain = [
            context.make_array(kind)(context, builder, value).data
            if isinstance(kind, types.Array)
            else value
            for kind, value in zip(given, values, strict=True)
        ]
        emitted = emit(builder, *plain)
        return context.get_dummy_value() if result == types.void else emitted

    return result(*given), generate


def _place(builder: ir.IRBuilder, pointer: Any, at: Any) -> Any:
    return builder.bitcast(builder.gep(pointer, [at]), _VECTOR.as_pointer())


@intrinsic
def load(_: Any, array: Any, at: Any) -> Any:
    """From the flat position `at` of a contiguous float32 array."""
    return _typed(_Lanes(), (array, types.intp), lambda b, p, i: b.load(_place(b, p, i), align=4))


@intrinsic
def store(_: Any, array: Any, at: Any, lanes: Any) -> Any:
    given = array, types.intp, lanes
    return _typed(types.void, given, lambda b, p, i, v: b.store(v, _place(b, p, i), align=4))


@intrinsic
def spread(_: Any, value: Any) -> Any:
    def emit(builder: ir.IRBuilder, one: Any) -> Any:
        first = builder.insert_element(_VECTOR(None), one, ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))

    return _typed(_Lanes(), (types.float32,), emit)


@intrinsic
def plus(_: Any, first: Any, second: Any) -> Any:
    return _typed(first, (first, second), lambda b, x, y: b.fadd(x, y, flags=["contract"]))


@intrinsic
def times(_: Any, first: Any, second: Any) -> Any:
    return _typed(first, (first, second), lambda b, x, y: b.fmul(x, y, flags=["contract"]))


@intrinsic
def greater(_: Any, first: Any, second: Any) -> Any:
    return _typed(first, (first, second), lambda b, x, y: b.select(b.fcmp_ordered(">", x, y), x, y))


@intrinsic
def reaches(_: Any, first: Any, second: Any) -> Any:
    """Whether any lane of `first` is at least that of `second`."""

    def emit(builder: ir.IRBuilder, x: Any, y: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered(">=", x, y), ir.IntType(LANES))
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    return _typed(types.boolean, (first, second), emit)


@njit(nogil=True)
def aligned_zeros(planes: int, rows: int, columns: int) -> np.ndarray:
    """They begin on a cache line, since a load across two takes twice as long."""
    size = planes * rows * columns
    spare = np.zeros(size + LANES, np.float32)
    first = -np.int64(spare.ctypes.data // 4) % LANES
    return spare[first : first + size].reshape(planes, rows, columns)
