# Random numbers that are identical on every CPU. The generator is SFC64, and the distributions use
# only exactly rounded operations, since the results of libm differ between platforms.

from libc.math cimport frexp, sqrt
from libc.stdint cimport uint32_t, uint64_t

# A generator's whole state. A copy continues with the same stream.
ctypedef struct Rng:
    uint64_t a
    uint64_t b
    uint64_t c
    uint64_t counter


cdef inline uint64_t draw_uint64(Rng* rng) noexcept nogil:
    """Return 64 random bits."""
    cdef uint64_t result = rng.a + rng.b + rng.counter
    rng.counter += 1
    rng.a = rng.b ^ (rng.b >> 11)
    rng.b = rng.c + (rng.c << 3)
    rng.c = ((rng.c << 24) | (rng.c >> 40)) + result
    return result


cdef inline void seed_rng(Rng* rng, uint64_t seed, uint64_t stream) noexcept nogil:
    """Initialize `rng`. Each pair of `seed` and `stream` gives an independent sequence."""
    rng.a = seed
    rng.b = stream
    rng.c = 0x9E3779B97F4A7C15ULL
    rng.counter = 1
    for _ in range(18):
        draw_uint64(rng)


cdef inline uint32_t draw_below(Rng* rng, uint32_t limit) noexcept nogil:
    """Return an integer in [0, limit), with a bias below limit / 2**32."""
    return <uint32_t>(((draw_uint64(rng) >> 32) * limit) >> 32)


cdef inline double draw_uniform(Rng* rng) noexcept nogil:
    """Return a uniform number in [0, 1)."""
    return (draw_uint64(rng) >> 11) * (1.0 / 9007199254740992.0)


cdef inline bint draw_bernoulli(Rng* rng, double probability) noexcept nogil:
    """Return True with the given probability."""
    return draw_uniform(rng) < probability


cdef inline double compute_portable_log(double x) noexcept nogil:
    """Return the natural logarithm of x > 0, with an error below 1e-12."""
    cdef int exponent
    cdef double z, w, mantissa = frexp(x, &exponent)
    if mantissa < 0.7071067811865476:
        mantissa *= 2
        exponent -= 1
    z = (mantissa - 1) / (mantissa + 1)
    w = z * z
    return exponent * 0.6931471805599453 + z * (2 + w * (2.0 / 3 + w * (2.0 / 5 + w * (
        2.0 / 7 + w * (2.0 / 9 + w * (2.0 / 11 + w * (2.0 / 13)))))))


cdef inline double draw_exponential(Rng* rng) noexcept nogil:
    """Return an exponentially distributed number with mean 1."""
    return -compute_portable_log(1 - draw_uniform(rng))


cdef inline double draw_normal(Rng* rng) noexcept nogil:
    """Return a standard normal number, by Marsaglia's polar method."""
    cdef double x = 0, y, radius = 0
    while not 0 < radius < 1:
        x = 2 * draw_uniform(rng) - 1
        y = 2 * draw_uniform(rng) - 1
        radius = x * x + y * y
    return x * sqrt(-2 * compute_portable_log(radius) / radius)


# A generator for Python code.
cdef class Random:
    cdef Rng rng
