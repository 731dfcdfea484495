# Single-precision elementary functions whose results are identical on every CPU.
#
# They use only exactly rounded operations. An `approximate_` function is valid in a limited domain
# and has no branches, so with -fno-trapping-math the compiler vectorizes a loop that calls it. The
# corresponding `compute_` function accepts any argument. Every literal is cast to float, since
# Cython would otherwise make it a double.

from libc.math cimport INFINITY, NAN
from libc.stdint cimport int32_t, uint32_t

ctypedef union FloatBits:
    float value
    uint32_t bits


cdef inline uint32_t convert_to_bits(float value) noexcept nogil:
    cdef FloatBits converter
    converter.value = value
    return converter.bits


cdef inline float convert_to_float(uint32_t bits) noexcept nogil:
    cdef FloatBits converter
    converter.bits = bits
    return converter.value


cdef inline float clamp_magnitude(float x, float limit) noexcept nogil:
    """Clamp x to [-limit, limit]. NaN is returned unchanged."""
    x = limit if x > limit else x
    return -limit if x < -limit else x


cdef inline float get_rounding_offset() noexcept nogil:
    """Return 1.5 * 2**23. Adding it to |x| < 2**22 leaves round(x) in the sum's low bits."""
    return <float>12582912.0


cdef inline float compute_shifted_sin(float x, float half_turns, uint32_t parity) noexcept nogil:
    """Return sin(x - half_turns * pi), negated if `parity` is odd.

    Pi is split into three terms, of which the first two give exact products.
    """
    cdef float r = x - half_turns * <float>3.140625
    r -= half_turns * <float>9.67502593994140625e-4
    r -= half_turns * <float>1.509957990978376432e-7
    cdef float s = r * r
    r += r * s * (<float>-0.166666592 + s * (<float>0.00833305655 + s * (
        <float>-0.000198088476 + s * <float>2.6040241e-06)))
    return convert_to_float(convert_to_bits(r) ^ (parity << 31))


cdef inline float approximate_sin(float x) noexcept nogil:
    """Return sin(x) for |x| < 10,000, with an error below 3e-7."""
    cdef float nearest = x * <float>0.318309886 + get_rounding_offset()
    return compute_shifted_sin(x, nearest - get_rounding_offset(), convert_to_bits(nearest))


cdef inline float approximate_cos(float x) noexcept nogil:
    """Return cos(x) for |x| < 10,000."""
    cdef float nearest = (x * <float>0.318309886 + <float>0.5) + get_rounding_offset()
    cdef float half_turns = (nearest - get_rounding_offset()) - <float>0.5
    return compute_shifted_sin(x, half_turns, convert_to_bits(nearest))


cdef inline float compute_sin(float x) noexcept nogil:
    """Return sin(x). Far beyond |x| = 10,000, the result is an arbitrary number in [-1, 1]."""
    return clamp_magnitude(approximate_sin(x), 1)


cdef inline float compute_cos(float x) noexcept nogil:
    """Return cos(x), with the same limitation as `compute_sin`."""
    return clamp_magnitude(approximate_cos(x), 1)


cdef inline float decompose_exp(float x, float* power) noexcept nogil:
    """Return f and set `power` to a power of 2, such that exp(x) = power * (1 + f)."""
    cdef float nearest = x * <float>1.44269504 + get_rounding_offset()
    cdef float k = nearest - get_rounding_offset()
    cdef float r = (x - k * <float>0.693359375) + k * <float>2.12194440e-4
    power[0] = convert_to_float((convert_to_bits(nearest) << 23) + convert_to_bits(1))
    return r + r * r * (<float>0.499999934 + r * (<float>0.1666652 + r * (
        <float>0.0416683958 + r * (<float>0.00836879689 + r * <float>0.0013814431))))


cdef inline float approximate_exp(float x) noexcept nogil:
    """Return exp(x) for |x| <= 87, within 2 ulp."""
    cdef float power
    cdef float fraction = decompose_exp(x, &power)
    return power * (<float>1 + fraction)


cdef inline float compute_exp(float x) noexcept nogil:
    """Return exp(x). It saturates beyond |x| = 87, so the result is never infinite or zero."""
    return approximate_exp(clamp_magnitude(x, 87))


cdef inline float compute_tanh(float x) noexcept nogil:
    """Return tanh(x). It has no branches."""
    cdef float power
    cdef int32_t magnitude = min(
        <int32_t>(convert_to_bits(x) << 1 >> 1), <int32_t>convert_to_bits(10))
    cdef float fraction = decompose_exp(convert_to_float(magnitude) * <float>2, &power)
    fraction = power * fraction + (power - <float>1)
    return convert_to_float(
        convert_to_bits(fraction / (fraction + <float>2)) | convert_to_bits(x) >> 31 << 31)


cdef inline float approximate_log(float x) noexcept nogil:
    """Return log(x) for a normal, finite x > 0, within 2 ulp."""
    cdef uint32_t scaled = convert_to_bits(x) - convert_to_bits(<float>0.70710678)
    cdef float exponent = <float>(<int32_t>scaled >> 23)
    cdef float mantissa = convert_to_float(convert_to_bits(x) - (scaled >> 23 << 23))
    cdef float z = (mantissa - <float>1) / (mantissa + <float>1)
    cdef float s = z * z
    z = (z + z) + z * s * (<float>0.666667765 + s * (<float>0.399775272 + s * <float>0.298721496))
    return exponent * <float>0.693147181 + z


cdef inline float compute_log(float x) noexcept nogil:
    """Return log(x). For a subnormal x, the result is about -88."""
    if 0 < x < INFINITY:
        return approximate_log(x)
    return -INFINITY if x == 0 else x if x > 0 else NAN
