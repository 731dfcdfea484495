# A library of modules: small groups of ordinary genes, each of which computes one register from the
# input and from earlier modules. islands/problems/grids/modules.py enumerates them for a problem.
#
# A genome holds the genes of exactly the modules that its other genes read, ahead of those genes.

from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint8_t

from islands._native.cells.genome cimport DIRECTION_COUNT, Gene, Genome, Operand
from islands._native.cells.grid cimport CellGrid
from islands._native.cells.prior cimport Prior
from islands._native.cells.program cimport Binding, PlanePool
from islands._native.core.kind cimport VariationContext

cdef enum:
    MAX_MODULES = 2048
    MAX_MODULE_GENES = 6
    # In one genome.
    MAX_USED_MODULES = 16

ctypedef struct Module:
    Gene genes[MAX_MODULE_GENES]
    int gene_count
    # The register that it computes. The slot is NORTH if it has a value for each direction.
    Operand output
    # The earlier modules that it reads, or -1.
    int arguments[2]
    # Its description length, without that of its arguments.
    float cost

# A set of modules, in ascending order, so that each follows its arguments.
ctypedef struct ModuleSet:
    int indices[MAX_USED_MODULES]
    int count
    bint has_overflowed

# A row of the matrix has a section for each direction and then one for plain values. A section
# has colour columns and then numeric ones, each padded to whole chunks.
ctypedef struct Section:
    # For a directed section, the operands of its northern copy. Padding has no variable.
    Operand* operands
    Py_ssize_t width
    Py_ssize_t colour_width

ctypedef struct ModulePlanes:
    int16_t* slots[<int>DIRECTION_COUNT]
    bint is_computed
    # 0 until checked. Then 1 if the module settles on these values in a real development, else -1.
    int validity


cdef inline int8_t compress_value(int value) noexcept nogil:
    """Map a value to a byte, in order: exactly up to 64, and logarithmically beyond."""
    cdef int size = abs(value), code = 64
    if size <= 64:
        return value
    while size >= 128:
        size, code = size >> 1, code + 7
    code = min(code + (size - 64) * 7 // 64, 127)
    return code if value > 0 else -code


# Return memory that lives as long as `buffers`.
cdef void* allocate_zeros(list buffers, Py_ssize_t byte_count)


cdef class ModuleLibrary:
    cdef Prior prior
    cdef Module* modules
    cdef readonly int module_count
    # Index 0 is the plain section, and 1 the directed one.
    cdef Section sections[2]
    cdef list buffers

    cdef void include_module(self, ModuleSet* modules, int index) noexcept nogil
    # Collect the modules that the genome's other genes need.
    cdef void find_used_modules(self, const Genome* genome, ModuleSet* modules) noexcept nogil
    # Give the genome the genes of exactly those modules. Return False if they do not fit.
    cdef bint link_modules(self, Genome* genome, int max_genes,
                           VariationContext* context) noexcept nogil
    # Return the description length of a module and its arguments, apart from those in `present`.
    cdef double compute_added_cost(self, int index, const ModuleSet* present) noexcept nogil
    cdef double compute_description_length(self, const Genome* genome) noexcept nogil


cdef class FeatureSet:
    """The final values of a library's modules on one batch of inputs."""

    cdef ModuleLibrary library
    cdef CellGrid grid
    cdef const int16_t* inputs
    cdef Py_ssize_t step_count
    cdef PlanePool pool
    cdef ModulePlanes* module_planes
    cdef Genome* scratch_genome
    # Row row_indices[site] of the matrix has the compressed value of every column at that site.
    cdef int8_t* matrix
    cdef int32_t* row_indices
    cdef Py_ssize_t row_length
    cdef list buffers
    cdef set value_digests

    # Return a module's values, computed with its arguments held at their final values.
    cdef const int16_t* get_plane(self, Operand operand) noexcept nogil
    # Write a binding for each slot of each module of the genome, and return the count.
    cdef int bind_modules(self, const Genome* genome, Binding* bindings) noexcept nogil
    # Return whether the genome's modules settle on those values in a real development.
    cdef bint has_valid_modules(self, const Genome* genome) noexcept nogil
    cdef void build_matrix(self) noexcept nogil

    cdef inline Py_ssize_t get_section_offset(self, int direction) noexcept nogil:
        return (direction - 1 if direction else 8) * self.library.sections[1].width
