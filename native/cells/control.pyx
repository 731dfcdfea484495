"""Steps an organism for a Python function: sampling for variation, and closed-loop control."""

cimport cython
from libc.math cimport isnan, rint
from libc.stdint cimport INT16_MAX, int16_t, int64_t, uint8_t, uint64_t

from islands._native.cells.genome cimport (
    COLOUR, FIRST_MESSAGE, MAX_COLOURS, MAX_CONCENTRATION, SELF, Operand, is_message,
)
from islands._native.cells.grid cimport CellGrid
from islands._native.cells.sampling cimport (
    SAMPLE_COUNT, CellSampler, Trace, start_sampling, take_sample,
)
from islands._native.core.random cimport draw_below

import numpy as np

from islands.errors import InputError

# The columns of a port's row.
cdef enum:
    ROW, COLUMN, VARIABLE, SLOT


@cython.final
cdef class GridSampler:
    """Keeps a uniform sample of what cells sensed, over any number of steps and grids."""

    cdef CellSampler sampler
    cdef Trace trace
    cdef int64_t step_count

    def __init__(self, uint64_t seed):
        start_sampling(&self.sampler, <uint8_t*>&self.trace, seed)

    cdef void step_grid(self, CellGrid grid, Py_ssize_t step_count) noexcept nogil:
        cdef int index
        for _ in range(step_count):
            self.step_count += 1
            # Reservoir sampling. The first step fills every slot.
            if self.step_count == 1:
                for index in range(SAMPLE_COUNT):
                    take_sample(&self.sampler, grid, index)
            else:
                index = draw_below(&self.sampler.rng,
                                   max(min(self.step_count, 1 << 30), SAMPLE_COUNT))
                if index < SAMPLE_COUNT:
                    take_sample(&self.sampler, grid, index)
            grid.step()

    def advance(self, CellGrid grid not None, Py_ssize_t step_count):
        with nogil:
            self.step_grid(grid, step_count)

    def get_trace(self):
        return (<char*>&self.trace)[:sizeof(Trace)]


@cython.final
cdef class Controller:
    """Writes an organism's inputs, steps it and reads its outputs. See `Organism.connect`."""

    # Keeps the grid from being reused by another organism.
    cdef object organism
    cdef CellGrid grid
    cdef GridSampler sampler
    cdef const Py_ssize_t[:, ::1] inputs, outputs
    cdef double[:, ::1] values
    cdef bint has_cases

    def __init__(self, organism, CellGrid grid, GridSampler sampler, inputs, outputs,
                 bint has_cases):
        self.organism, self.grid, self.sampler, self.has_cases = organism, grid, sampler, has_cases
        self.inputs = np.array(inputs, np.intp).reshape(-1, 4)
        self.outputs = np.array(outputs, np.intp).reshape(-1, 4)
        self.values = np.zeros((grid.case_count, len(inputs)))

    def __call__(self, values, Py_ssize_t steps=1):
        cdef Py_ssize_t index, case
        cdef int16_t[:, ::1] results
        if steps < 0:
            raise InputError(f"steps = {steps} must not be negative")
        self.read_values(values)
        for index in range(self.inputs.shape[0]):
            self.write_input(index)
        if self.sampler is None:
            for _ in range(steps):
                self.grid.step()
        else:
            self.sampler.step_grid(self.grid, steps)
        if not self.has_cases:
            return [self.read_output(index, 0) for index in range(self.outputs.shape[0])]
        results = array = np.empty((self.grid.case_count, self.outputs.shape[0]), np.int16)
        for case in range(self.grid.case_count):
            for index in range(self.outputs.shape[0]):
                results[case, index] = self.read_output(index, case)
        return array

    cdef int read_values(self, values) except -1:
        cdef Py_ssize_t index, case, input_count = self.inputs.shape[0]
        try:
            # A loop that passes a few numbers at every step should not pay for an array.
            if not self.has_cases and isinstance(values, (tuple, list)) and (
                    len(values) == input_count):
                for index in range(input_count):
                    self.values[0, index] = values[index]
            elif np.shape(values)[np.ndim(values) - 1] == input_count:
                self.values.base[...] = values
            else:
                raise ValueError
        except (TypeError, ValueError, IndexError):
            shape = [self.grid.case_count] * self.has_cases + [input_count]
            raise InputError(f"expected numbers in the shape {shape}, one for each input") from None
        for case in range(self.grid.case_count):
            for index in range(input_count):
                if isnan(self.values[case, index]):
                    raise InputError(f"input {index} is NaN")
        return 0

    cdef void write_input(self, Py_ssize_t index) noexcept:
        cdef const Py_ssize_t* port = &self.inputs[index, 0]
        cdef Py_ssize_t case, site = self.grid.get_site(port[<int>ROW], port[<int>COLUMN], 0)
        cdef int variable = port[<int>VARIABLE]
        cdef double limit = MAX_CONCENTRATION if is_message(variable) else INT16_MAX
        cdef int16_t* plane
        if is_message(variable):
            plane = self.grid.get_source(variable - FIRST_MESSAGE)
        else:
            plane = self.grid.program.acquire_plane(Operand(variable, port[<int>SLOT], SELF))
            self.grid.has_stale_views = True
            if self.sampler is not None and variable - FIRST_MESSAGE < 16:
                self.sampler.sampler.register_input_bits |= 1 << variable - FIRST_MESSAGE
        for case in range(self.grid.case_count):
            plane[site + case] = <int16_t>rint(max(-limit, min(self.values[case, index], limit)))

    cdef inline int read_output(self, Py_ssize_t index, Py_ssize_t case) noexcept:
        cdef const Py_ssize_t* port = &self.outputs[index, 0]
        cdef int value = self.grid.get_plane(Operand(port[<int>VARIABLE], port[<int>SLOT], SELF))[
            self.grid.get_site(port[<int>ROW], port[<int>COLUMN], case)]
        return 0 if port[<int>VARIABLE] == COLOUR and value >= MAX_COLOURS else value
