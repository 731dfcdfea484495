# The layout of a critter's genome: the uint16 lengths of its two programs, and then one byte for
# each instruction. Program 0 runs outside the scent and program 1 inside. Without pheromones,
# program 1 is empty.

from libc.stdint cimport uint8_t, uint16_t

cdef enum:
    HEADER_SIZE = 4


cdef inline Py_ssize_t get_length(const uint8_t* genome, int program) noexcept nogil:
    return (<const uint16_t*>genome)[program]


cdef inline uint8_t* get_program(const uint8_t* genome, int program) noexcept nogil:
    return <uint8_t*>genome + <Py_ssize_t>HEADER_SIZE + program * get_length(genome, 0)
