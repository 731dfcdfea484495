"""The Python interface to the generator of random.pxd."""

from libc.string cimport memcpy


cdef class Random:
    """One random stream. Its methods are the functions of the same names in random.pxd.

    Args:
        seed: The run's seed.
        stream: Selects one of the independent streams of that seed.
    """

    def __init__(self, uint64_t seed, uint64_t stream=0):
        seed_rng(&self.rng, seed, stream)

    def draw_uint64(self):
        return draw_uint64(&self.rng)

    def draw_below(self, uint32_t limit):
        return draw_below(&self.rng, limit)

    def draw_uniform(self):
        return draw_uniform(&self.rng)

    def draw_bernoulli(self, double probability):
        return draw_bernoulli(&self.rng, probability)

    def draw_exponential(self):
        return draw_exponential(&self.rng)

    def draw_normal(self):
        return draw_normal(&self.rng)

    @property
    def state(self):
        """The generator's state as bytes. Assigning it restores the stream's position."""
        return (<char*>&self.rng)[:sizeof(Rng)]

    @state.setter
    def state(self, bytes state not None):
        if len(state) != sizeof(Rng):
            raise ValueError(f"expected a generator state of {sizeof(Rng)} bytes, not {len(state)}")
        memcpy(&self.rng, <char*>state, sizeof(Rng))
