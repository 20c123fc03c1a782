"""A Numba type that holds 16 float32 values in vector registers, so that one loop runs 16 fits.

Numba's own vectoriser cannot keep a fit's sums in registers. LLVM splits these vectors to suit the CPU, and
does the same operations in the same order on each. Arrays of lanes are flat, and indexed in whole vectors.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core.cgutils import get_or_insert_function
from numba.extending import models, overload, register_model
from numpy.typing import NDArray

from mzpilot.kernels import kernel

LANES = 16
_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_INTEGERS = ir.VectorType(ir.IntType(32), LANES)
_MANTISSA_BITS = 23
Lanes = Any
# Callers leave out an intrinsic's first argument, which Numba's own annotations do not say.
intrinsic: Callable[..., Callable[..., Any]] = extending.intrinsic


class _LanesType(types.Type):
    pass


_lanes = _LanesType("Lanes")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _VECTOR)


def _spread(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    """Lanes as they are, or a number in every lane."""
    if kind == _lanes:
        return value
    number = context.cast(builder, value, kind, types.float32)
    first = builder.insert_element(ir.Constant(_VECTOR, None), number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.Constant(_INTEGERS, None))


def _operation(build: Callable[..., Any], *kinds: Any, result: Any = _lanes) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return build(builder, *(_spread(context, builder, *each) for each in zip(values, kinds, strict=True)))

    return result(*kinds), generate


def _call(builder: Any, name: str, result: Any, *values: Any) -> Any:
    shape = ir.FunctionType(result, [_VECTOR] * len(values))
    return builder.call(get_or_insert_function(builder.module, shape, f"llvm.{name}.v{LANES}f32"), values)


def _address(context: Any, builder: Any, kind: Any, array: Any, index: Any) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    return builder.gep(builder.bitcast(data, _VECTOR.as_pointer()), [index], inbounds=True)


@intrinsic
def load(typing: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, array, *values), align=4)

    return _lanes(array, types.intp), generate


@intrinsic
def store(typing: Any, array: Any, index: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = _address(context, builder, array, *values[:2])
        builder.store(_spread(context, builder, values[2], value), address, align=4)

    return types.void(array, types.intp, value), generate


@intrinsic
def filled(typing: Any, number: Any) -> Any:
    return _operation(lambda builder, value: value, number)


@intrinsic
def multiply_add(typing: Any, a: Any, b: Any, c: Any) -> Any:
    return _operation(lambda builder, *values: _call(builder, "fmuladd", _VECTOR, *values), a, b, c)


@intrinsic
def if_less(typing: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """`then` in the lanes where a < b, and `otherwise` in the rest."""

    def build(builder: Any, a: Any, b: Any, *choices: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", a, b), *choices)

    return _operation(build, a, b, then, otherwise)


@intrinsic
def largest(typing: Any, values: Any) -> Any:
    def build(builder: Any, vector: Any) -> Any:
        return _call(builder, "vector.reduce.fmax", ir.FloatType(), vector)

    return _operation(build, values, result=types.float32)


@intrinsic
def times_power_of_two(typing: Any, values: Any, exponents: Any) -> Any:
    """The whole exponents must stand in the lowest bits of their floats."""

    def build(builder: Any, *vectors: Any) -> Any:
        bits, exponent = (builder.bitcast(vector, _INTEGERS) for vector in vectors)
        shifted = builder.shl(exponent, ir.Constant(_INTEGERS, [_MANTISSA_BITS] * LANES))
        return builder.bitcast(builder.add(bits, shifted), _VECTOR)

    return _operation(build, values, exponents)


def _define(symbol: Callable[..., Any], instruction: str) -> None:
    @intrinsic
    def apply(typing: Any, a: Any, b: Any) -> Any:
        return _operation(lambda builder, *values: getattr(builder, instruction)(*values), a, b)

    @overload(symbol)
    def choose(a, b):  # type: ignore[no-untyped-def]  # Numba wants the same signature as the lambda's
        return (lambda a, b: apply(a, b)) if _lanes in (a, b) else None


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")


@kernel("f4[::1](i8)")
def zero_lanes(count: int) -> NDArray[np.float32]:
    """An array of `count` vectors, none of which straddles two cache lines."""
    spare = np.zeros((count + 1) * LANES, np.float32)
    start = -(np.int64(spare.ctypes.data) // 4) % LANES
    return spare[start : start + count * LANES]
