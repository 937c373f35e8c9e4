"""Functions for compiled loops. A call to the C library would keep a loop from using vector instructions."""

# Numba compiles these functions itself, and requires an implementation to have its overload's exact signature.
# ruff: noqa: ANN001, ANN202
# pyright: reportCallIssue=false, reportOperatorIssue=false, reportArgumentType=false, reportAttributeAccessIssue=false

import math

import numba
import numpy as np
from numba.extending import overload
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

# This polynomial is 2**x, to float32's precision, between -1/2 and 1/2. Its highest power comes first.
_POLYNOMIAL = Chebyshev.interpolate(np.exp2, deg=6, domain=[-0.5, 0.5]).convert(kind=Polynomial)
_COEFFICIENTS = tuple(np.float32(coefficient) for coefficient in reversed(_POLYNOMIAL.coef))


def exp(x: float) -> float:
    """Return e**x, or NaN where x is too large for that to be safe. Float64 has few draws, and takes the library's."""
    raise NotImplementedError("Only compiled code can call this.")


@overload(exp, jit_options={"fastmath": {"contract"}})
def _compiled_exp(x):
    def in_float32(x):
        power = x * _LOG2_E
        rounded = power + _ROUNDER
        fraction = power - (rounded - _ROUNDER)
        polynomial = _COEFFICIENTS[0]
        for coefficient in _COEFFICIENTS[1:]:
            polynomial = polynomial * fraction + coefficient
        power_of_two = np.int32(np.float32(rounded).view(np.int32) << _MANTISSA_BITS_32).view(np.float32)
        result = np.float32(0) if x < _LOWEST else polynomial * power_of_two
        return np.float32(np.nan) if x > _HIGHEST else result

    def in_float64(x):
        return math.nan if x > _HIGHEST else math.exp(x)

    return in_float32 if x == numba.float32 else in_float64


@numba.njit(fastmath=False)
def frexp(x: float) -> tuple[float, np.int32]:
    """Split a positive float64 into m * 2**n, with m from 1 to 2."""
    biased_exponent = np.float64(x).view(np.uint64) >> np.uint64(_MANTISSA_BITS_64)
    exponent = np.int64(biased_exponent) - _BIAS_64
    inverse_power = np.int64((_BIAS_64 - exponent) << _MANTISSA_BITS_64).view(np.float64)
    return x * inverse_power, np.int32(exponent)
