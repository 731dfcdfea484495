# What an evaluation records in an individual's trace: the inputs of a few random cells at random
# steps, to which variation fits new tests. They hold no position, time or target.

from libc.stdint cimport int16_t, int32_t, uint8_t, uint16_t, uint64_t
from libc.string cimport memset

from islands._native.cells.genome cimport (
    FIRST_REGISTER, MAX_MESSAGES, NORTH, SELF, get_own,
)
from islands._native.cells.grid cimport CellGrid
from islands._native.core.random cimport Rng, draw_below

cdef enum:
    SAMPLE_COUNT = 8
    SAMPLED_REGISTERS = 4
    # Sides are north, east, south and west, from 0, and then the cell itself.
    OWN_SIDE = 4

ctypedef struct CellInputs:
    int16_t is_valid
    # Bit i is set if the problem writes variable FIRST_MESSAGE + i, in any cell.
    uint16_t input_bits
    int16_t colours[OWN_SIDE + 1]
    int16_t fields[MAX_MESSAGES][OWN_SIDE + 1]
    int16_t registers[SAMPLED_REGISTERS][OWN_SIDE + 1]

# The same site at some step, and at the last.
ctypedef struct CellSample:
    CellInputs earlier
    CellInputs last

ctypedef struct Trace:
    CellSample samples[SAMPLE_COUNT]
    # The first training batch or scenario with an error, for error-directed variation.
    int32_t failing_index
    int32_t padding

ctypedef struct CellSampler:
    Rng rng
    CellSample* samples
    # The age at which each sample is due, and the site where it was taken.
    Py_ssize_t ages[SAMPLE_COUNT]
    Py_ssize_t sites[SAMPLE_COUNT]
    int planned_count
    int taken_count
    # The registers among `input_bits`.
    uint16_t register_input_bits


cdef inline int convert_to_direction(int side) noexcept nogil:
    return SELF if side == OWN_SIDE else NORTH + 2 * side


cdef inline void read_cell_inputs(CellGrid grid, Py_ssize_t site,
                                  CellInputs* inputs) noexcept nogil:
    cdef Py_ssize_t neighbour
    cdef int side, index
    cdef const int16_t* registers[SAMPLED_REGISTERS]
    for index in range(SAMPLED_REGISTERS):
        registers[index] = grid.get_plane(get_own(FIRST_REGISTER + 2 * index))
    memset(inputs, 0, sizeof(CellInputs))
    inputs.is_valid = True
    for side in range(OWN_SIDE + 1):
        neighbour = grid.find_neighbour(site, convert_to_direction(side))
        if neighbour >= 0:
            inputs.colours[side] = grid.planes.colours[neighbour]
            for index in range(grid.message_count):
                inputs.fields[index][side] = grid.planes.messages[
                    index * grid.planes.stride + neighbour]
            for index in range(SAMPLED_REGISTERS):
                inputs.registers[index][side] = registers[index][neighbour]


cdef inline void start_sampling(CellSampler* sampler, uint8_t* trace, uint64_t seed) noexcept nogil:
    # Scattering the seed is enough here, and far quicker than `seed_rng`.
    sampler.rng = Rng(seed * 0x9E3779B97F4A7C15ULL, seed * 0xBF58476D1CE4E5B9ULL,
                      seed * 0x94D049BB133111EBULL, 1)
    sampler.samples = (<Trace*>trace).samples
    sampler.planned_count = sampler.taken_count = sampler.register_input_bits = 0
    memset(trace, 0, sizeof(Trace))


cdef inline void plan_samples(CellSampler* sampler, int count, Py_ssize_t first_age,
                              Py_ssize_t age_count) noexcept nogil:
    """Spread the next `count` samples over `age_count` ages."""
    cdef int index
    for index in range(count):
        sampler.ages[sampler.planned_count] = first_age + (
            index * age_count + draw_below(&sampler.rng, age_count)) // count
        sampler.planned_count += 1


cdef inline void take_sample(CellSampler* sampler, CellGrid grid, int index) noexcept nogil:
    sampler.sites[index] = grid.draw_active_site(&sampler.rng)
    if sampler.sites[index] >= 0:
        read_cell_inputs(grid, sampler.sites[index], &sampler.samples[index].earlier)
        sampler.samples[index].earlier.input_bits = grid.fed_messages | sampler.register_input_bits


cdef inline void take_due_samples(CellSampler* sampler, CellGrid grid,
                                  Py_ssize_t age) noexcept nogil:
    while (sampler.taken_count < sampler.planned_count
           and sampler.ages[sampler.taken_count] <= age):
        take_sample(sampler, grid, sampler.taken_count)
        sampler.taken_count += 1


cdef inline void finish_sampling(CellSampler* sampler, CellGrid grid) noexcept nogil:
    cdef int index
    for index in range(sampler.taken_count):
        if sampler.sites[index] >= 0 and grid.active[sampler.sites[index]]:
            read_cell_inputs(grid, sampler.sites[index], &sampler.samples[index].last)
