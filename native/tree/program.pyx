"""Runs one tree genome as a Python callable, on scalars or on arrays."""

from cpython.mem cimport PyMem_Free, PyMem_Malloc

from islands._native.tree.interpreter cimport (
    BLOCK_SIZE,
    StridedColumn,
    TreeInterpreter,
    evaluate_block,
    is_vectorizable,
)
from islands._native.tree.nodes cimport Node

import numpy as np

cdef object FLOAT_DTYPE = np.dtype(float)


cdef extern from "Python.h":
    ctypedef struct Py_buffer:
        void* buf
    int PyObject_GetBuffer(object, Py_buffer*, int) except -1
    void PyBuffer_Release(Py_buffer*)


cdef double* get_data_pointer(array) except? NULL:
    """Return the data of a contiguous array. This is much faster than creating a memoryview."""
    cdef Py_buffer view
    PyObject_GetBuffer(array, &view, 0)
    PyBuffer_Release(&view)
    return <double*>view.buf


cdef object convert_to_float_array(value):
    return np.asarray(value).astype(FLOAT_DTYPE, order="C", casting="same_kind", copy=False)


cdef class ProgramRunner(TreeInterpreter):
    """An interpreter that is bound to one genome."""

    cdef readonly bytes genome
    cdef tuple input_names
    # One allocation holds both arrays, which each have an entry for each input.
    cdef double* input_values
    cdef StridedColumn* input_columns
    cdef bint is_running

    def __init__(self, settings, list callables, bytes genome not None):
        cdef Py_ssize_t input_count = len(settings.inputs)
        TreeInterpreter.__init__(self, settings, callables)
        self.genome, self.input_names = genome, settings.inputs
        self.input_values = <double*>PyMem_Malloc(
            input_count * (sizeof(double) + sizeof(StridedColumn)))
        if self.input_values == NULL:
            raise MemoryError()
        self.inputs = self.input_values
        self.input_columns = <StridedColumn*>(self.input_values + input_count)
        self.load_program(<const Node*><const char*>genome)
        self.clear_stores()

    def __dealloc__(self):
        PyMem_Free(self.input_values)

    def __call__(self, *inputs, sequence=None, world=None, bint remember=False):
        """Run the program.

        Args:
            *inputs: A number or an array for each name in `genome.inputs`. Arrays are broadcast
                against each other, and each element is one case.
            sequence: The one-dimensional array that iterations and `at` read.
            world: The first argument of each action.
            remember: Whether each case starts with the stores of the previous case. Otherwise the
                stores start empty.

        Returns:
            A float, or an array of the broadcast shape. A case that exceeds `genome.max_steps`
            gives NaN.

        Raises:
            TypeError: If the number of inputs is wrong, or an input is not numeric.
            ValueError: If `sequence` is not one-dimensional, or the inputs cannot be broadcast.
            RuntimeError: If one of the program's own primitives calls it.
        """
        cdef Py_ssize_t i
        if len(inputs) != len(self.input_names):
            raise TypeError(
                "the program takes one argument for each of "
                f"genome.inputs = {list(self.input_names)}, and was given {len(inputs)}")
        if self.is_running:
            raise RuntimeError("a program cannot be called from one of its own primitives")
        self.sequence_length = 0
        if sequence is not None:
            sequence = convert_to_float_array(sequence)
            if sequence.ndim != 1:
                raise ValueError(f"sequence must be one-dimensional, not of shape {sequence.shape}")
            self.sequence, self.sequence_length = get_data_pointer(sequence), len(sequence)
        self.world, self.is_running = world, True
        try:
            for i in range(len(inputs)):
                if not isinstance(inputs[i], (float, int)):
                    return self.run_on_arrays(
                        [convert_to_float_array(value) for value in inputs], remember)
                self.input_values[i] = inputs[i]
            return self.run_on_scalars(remember)
        finally:
            self.world, self.is_running = None, False

    def reset(self):
        """Empty the stores."""
        self.clear_stores()

    cdef double run_on_scalars(self, bint keeps_stores) except? -1:
        """Run the case in `input_values`."""
        if not keeps_stores:
            self.clear_stores()
        cdef double result = self.run_case()
        self.raise_pending_error()
        return result

    cdef object run_on_arrays(self, list arrays, bint keeps_stores):
        cdef Py_ssize_t i, case, start = 0
        cdef StridedColumn* columns = self.input_columns
        shapes = {array.shape for array in arrays}
        shape = shapes.pop() if len(shapes) == 1 else np.broadcast_shapes(*shapes)
        results = np.empty(shape)
        cdef double* out = get_data_pointer(results)
        cdef Py_ssize_t case_count = results.size
        for i in range(len(arrays)):
            if arrays[i].size != 1 and arrays[i].shape != shape:
                arrays[i] = convert_to_float_array(np.broadcast_to(arrays[i], shape))
            # A stride of 0 broadcasts a single value.
            columns[i] = StridedColumn(get_data_pointer(arrays[i]), arrays[i].size != 1)
        if is_vectorizable(self.program):
            while start < case_count:
                evaluate_block(self.program + 1, columns, start,
                               min(case_count - start, <int>BLOCK_SIZE), out + start)
                start += BLOCK_SIZE
        else:
            for case in range(case_count):
                for i in range(len(arrays)):
                    self.input_values[i] = columns[i].values[case * columns[i].stride]
                out[case] = self.run_on_scalars(keeps_stores)
        return results if shape else out[0]
