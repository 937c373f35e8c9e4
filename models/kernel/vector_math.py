"""Functions for compiled loops. A call to the C library would keep a loop from using vector instructions."""

# Numba compiles these functions itself, and requires an implementation to have its overload's exact signature.
# ruff: noqa: ANN001, ANN202
# pyright: reportCallIssue=false, reportOperatorIssue=false, reportArgumentType=false, reportAttributeAccessIssue=false

import math
from collections.abc import Callable

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic, overload
from numpy.polynomial import Chebyshev, Polynomial

# A float's bits are a sign, an exponent plus its bias, and a mantissa.
_BIAS_32 = 127
_MANTISSA_BITS_32 = 23
_BIAS_64 = 1023
_MANTISSA_BITS_64 = 52

_LOWEST = np.float32(-40)  # Below this, float32's exp gives 0, which keeps products from being subnormal and slow.
_HIGHEST = np.float32(60)  # Above this, exp gives NaN. A sum of smaller results cannot overflow.
_LOG2_E = np.float32(math.log2(math.e))
_ROUNDER = np.float32(1.5 * 2**_MANTISSA_BITS_32 + _BIAS_32)  # Adding it leaves a biased integer in the low bits.
_LOG_2 = np.float32(math.log(2))
_LEAST_MANTISSA = np.float32(math.sqrt(0.5))  # The logarithm takes mantissas from this to twice this, around 1.
_BITS_OF_LEAST_MANTISSA = _LEAST_MANTISSA.view(np.int32)


def _coefficients(function: Callable, degree: int, low: float, high: float) -> tuple[np.float32, ...]:
    """Return a polynomial that is close to a function between two bounds. Its highest power comes first."""
    polynomial = Chebyshev.interpolate(function, degree, domain=[low, high]).convert(kind=Polynomial)
    return tuple(np.float32(coefficient) for coefficient in reversed(polynomial.coef))


# These are 2**x and log(1 + x) / x, to float32's precision.
_EXP_COEFFICIENTS = _coefficients(np.exp2, 6, -0.5, 0.5)
_LOG_COEFFICIENTS = _coefficients(lambda x: np.log1p(x) / x, 8, math.sqrt(0.5) - 1, math.sqrt(2) - 1)


def exp(x: float) -> float:
    """Return e**x, or NaN where x is too large for that to be safe. Float64 has few draws, and takes the library's."""
    raise NotImplementedError("Only compiled code can call this.")


@overload(exp, jit_options={"fastmath": {"contract"}})
def _compiled_exp(x):
    def in_float32(x):
        power = x * _LOG2_E
        rounded = power + _ROUNDER
        fraction = power - (rounded - _ROUNDER)
        polynomial = _EXP_COEFFICIENTS[0]
        for coefficient in _EXP_COEFFICIENTS[1:]:
            polynomial = polynomial * fraction + coefficient
        power_of_two = np.int32(np.float32(rounded).view(np.int32) << _MANTISSA_BITS_32).view(np.float32)
        result = np.float32(0) if x < _LOWEST else polynomial * power_of_two
        return np.float32(np.nan) if x > _HIGHEST else result

    def in_float64(x):
        return math.nan if x > _HIGHEST else math.exp(x)

    return in_float32 if x == numba.float32 else in_float64


def log(x: float) -> float:
    """Return the logarithm of a positive, normal number, or NaN for NaN. Float64 takes the library's."""
    raise NotImplementedError("Only compiled code can call this.")


@overload(log, jit_options={"fastmath": {"contract"}})
def _compiled_log(x):
    def in_float32(x):
        bits = np.float32(x).view(np.int32)
        exponent = np.int32(np.int32(bits - _BITS_OF_LEAST_MANTISSA) >> _MANTISSA_BITS_32)
        mantissa = np.int32(bits - (exponent << _MANTISSA_BITS_32)).view(np.float32)
        excess = mantissa - np.float32(1)
        polynomial = _LOG_COEFFICIENTS[0]
        for coefficient in _LOG_COEFFICIENTS[1:]:
            polynomial = polynomial * excess + coefficient
        result = polynomial * excess + np.float32(exponent) * _LOG_2
        return result if x > np.float32(0) else np.float32(np.nan)

    def in_float64(x):
        return math.log(x)

    return in_float32 if x == numba.float32 else in_float64


def _larger(typing_context, first, second):
    def generate(context, builder, signature, arguments):
        kind = arguments[0].type
        maximum = builder.module.declare_intrinsic("llvm.maxnum", [kind], ir.FunctionType(kind, [kind, kind]))
        return builder.call(maximum, arguments)

    return first(first, first), generate


# This maximum may overlook NaN. With Python's, `x[r] = max(x[r], y)` becomes a masked store, which is slow on AMD.
larger: Callable[[float, float], float] = intrinsic(_larger)  # pyright: ignore[reportAssignmentType]


@numba.njit(fastmath=False)
def frexp(x: float) -> tuple[float, np.int32]:
    """Split a positive float64 into m * 2**n, with m from 1 to 2."""
    biased_exponent = np.float64(x).view(np.uint64) >> np.uint64(_MANTISSA_BITS_64)
    exponent = np.int64(biased_exponent) - _BIAS_64
    inverse_power = np.int64((_BIAS_64 - exponent) << _MANTISSA_BITS_64).view(np.float64)
    return x * inverse_power, np.int32(exponent)
