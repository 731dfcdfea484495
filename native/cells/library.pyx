cimport cython
from libc.string cimport memcmp, memcpy, memmove, memset

from islands._native.cells.genome cimport (
    FIRST_MODULE_REGISTER, FIRST_REGISTER, INPUT, LIBRARY, NORTH, SELF, Header, count_module_genes,
    get_module_index, get_written_variable, holds_colour, restores_input,
)
from islands._native.cells.grid cimport CHUNK_COLUMNS
from islands._native.cells.prior cimport compute_gene_cost
from islands._native.cells.program cimport OBSERVE_REGISTERS
from islands._native.core.kind cimport allocate_gene_id

import xxhash

from islands._native.core.population import allocate_aligned_rows

cdef enum:
    # The steps that a genome needs after its modules have settled, to prove a fixed point.
    SETTLING_MARGIN = 3

# The cost of a genome whose colours depend on their history.
cdef double STATEFUL_COST = 3


cdef void* allocate_zeros(list buffers, Py_ssize_t byte_count):
    buffer = allocate_aligned_rows(1, byte_count + 1)
    buffers.append(buffer)
    return <void*><size_t>buffer.ctypes.data


cdef inline bint contains_module(const ModuleSet* modules, int index) noexcept nogil:
    cdef int position
    for position in range(modules.count):
        if modules.indices[position] == index:
            return True
    return False


@cython.final
cdef class ModuleLibrary:
    def __init__(self, literals, literal_costs, bint is_one_row):
        """`literals` are the colours that new code may name, with the background first."""
        self.buffers = []
        self.modules = <Module*>allocate_zeros(self.buffers, MAX_MODULES * sizeof(Module))
        self.prior.literal_costs = literal_costs
        self.prior.literal_count, self.prior.is_one_row = len(literals), is_one_row
        for index, colour in enumerate(literals):
            self.prior.literals[index] = colour

    def set_columns(self, plain_operands, directed_operands):
        """Lay out the matrix. Operands are (variable, slot, site), cheapest first."""
        cdef Operand* operands
        cdef int section, is_colour
        for section, given in enumerate((plain_operands, directed_operands)):
            columns = []
            for is_colour in (True, False):
                columns += [item for item in given if holds_colour(item[0]) == is_colour]
                columns += [(0, 0, 0)] * (-len(columns) & CHUNK_COLUMNS - 1)
                if is_colour:
                    self.sections[section].colour_width = len(columns)
            self.sections[section].width = len(columns)
            self.sections[section].operands = store_operands(self.buffers, columns)
        for is_colour in range(2):
            outputs = [self.modules[index].output for index in range(self.module_count)]
            columns = [(item["variable"], item["slot"], SELF) for item in outputs
                       if holds_colour(item["variable"]) == is_colour]
            operands = store_operands(self.buffers, columns)
            self.prior.module_operands[is_colour] = operands
            self.prior.module_operand_counts[is_colour] = len(columns)

    cdef void include_module(self, ModuleSet* modules, int index) noexcept nogil:
        cdef int position
        if not 0 <= index < self.module_count or contains_module(modules, index):
            return
        self.include_module(modules, self.modules[index].arguments[0])
        self.include_module(modules, self.modules[index].arguments[1])
        if modules.count == MAX_USED_MODULES:
            modules.has_overflowed = True
            return
        position = modules.count
        while position and modules.indices[position - 1] > index:
            modules.indices[position] = modules.indices[position - 1]
            position -= 1
        modules.indices[position] = index
        modules.count += 1

    cdef void find_used_modules(self, const Genome* genome, ModuleSet* modules) noexcept nogil:
        cdef const Gene* gene
        cdef int index, position
        modules.count = modules.has_overflowed = 0
        for index in range(count_module_genes(genome), genome.header.gene_count):
            gene = &genome.genes[index]
            for position in range(gene.code_length):
                self.include_module(modules, get_module_index(gene.code[position].a.variable))
                self.include_module(modules, get_module_index(gene.code[position].b.variable))

    cdef bint link_modules(self, Genome* genome, int max_genes,
                           VariationContext* context) noexcept nogil:
        cdef Gene linked[MAX_USED_MODULES * MAX_MODULE_GENES]
        cdef const Module* module
        cdef ModuleSet used
        cdef int position, index, offset, count = 0, old = 0, old_count = count_module_genes(genome)
        cdef int other_count = genome.header.gene_count - old_count
        self.find_used_modules(genome, &used)
        for position in range(used.count):
            index = used.indices[position]
            module = &self.modules[index]
            while old < old_count and get_module_index(
                    get_written_variable(&genome.genes[old])) < index:
                old += 1
            for offset in range(module.gene_count):
                linked[count] = module.genes[offset]
                # A gene that the genome has already keeps its id.
                if old < old_count and get_module_index(
                        get_written_variable(&genome.genes[old])) == index:
                    linked[count].id = genome.genes[old].id
                    old += 1
                else:
                    linked[count].id = allocate_gene_id(context)
                count += 1
        if used.has_overflowed or count + other_count > max_genes:
            return False
        memmove(&genome.genes[count], &genome.genes[old_count], other_count * sizeof(Gene))
        memcpy(genome.genes, linked, count * sizeof(Gene))
        genome.header.gene_count = count + other_count
        return True

    cdef double compute_added_cost(self, int index, const ModuleSet* present) noexcept nogil:
        if index < 0 or contains_module(present, index):
            return 0
        return (self.modules[index].cost
                + self.compute_added_cost(self.modules[index].arguments[0], present)
                + self.compute_added_cost(self.modules[index].arguments[1], present))

    cdef double compute_description_length(self, const Genome* genome) noexcept nogil:
        cdef int index, first = count_module_genes(genome), reset_count = 0
        cdef double length = 0
        cdef ModuleSet used
        self.find_used_modules(genome, &used)
        for index in range(used.count):
            length += self.modules[used.indices[index]].cost
        for index in range(first, genome.header.gene_count):
            length += compute_gene_cost(&genome.genes[index], &self.prior)
            reset_count += restores_input(&genome.genes[index])
        return length + STATEFUL_COST * abs(reset_count - 1)


cdef Operand* store_operands(list buffers, operands):
    cdef Operand* stored = <Operand*>allocate_zeros(buffers, len(operands) * sizeof(Operand))
    for index, (variable, slot, site) in enumerate(operands):
        stored[index] = Operand(variable, slot, site)
    return stored


cdef inline void rename_operand(Operand* operand, const int* variables) noexcept nogil:
    """A template's r0 and c0 are its output, 2 and 3 are arguments, and 1 and 4 are scratch."""
    cdef int index = (operand.variable - FIRST_REGISTER) // 2
    if operand.variable >= FIRST_REGISTER:
        operand.variable = variables[index] + (index in (1, 4) and holds_colour(operand.variable))


cdef int append_bindings(FeatureSet features, int index, Binding* bindings,
                         int count) noexcept nogil:
    cdef int slot
    for slot in range(DIRECTION_COUNT):
        if features.module_planes[index].slots[slot]:
            bindings[count] = Binding(
                Operand(features.library.modules[index].output.variable, slot, SELF),
                features.module_planes[index].slots[slot])
            count += 1
    return count


cdef bint develop_modules(FeatureSet features, const ModuleSet* modules, Py_ssize_t step_count,
                          Py_ssize_t max_period) noexcept nogil:
    """Run the genes of some modules alone, and return whether they settle."""
    cdef Genome* genome = features.scratch_genome
    cdef const Module* module
    cdef int position
    genome.header.gene_count = 0
    for position in range(modules.count):
        module = &features.library.modules[modules.indices[position]]
        memcpy(&genome.genes[genome.header.gene_count], module.genes,
               module.gene_count * sizeof(Gene))
        genome.header.gene_count += module.gene_count
    features.grid.program.observed = OBSERVE_REGISTERS
    features.grid.program.observes_causally = True
    features.grid.load_genome(genome, 0)
    features.grid.place_cells(features.inputs)
    return features.grid.run_steps(step_count, max_period, False)


cdef void compute_module(FeatureSet features, int index) noexcept nogil:
    cdef const Module* module = &features.library.modules[index]
    cdef ModulePlanes* planes = &features.module_planes[index]
    cdef Binding bindings[2 * DIRECTION_COUNT]
    cdef ModuleSet alone
    cdef const int16_t* values
    cdef int position, slot, binding_count = 0
    if planes.is_computed:
        return
    for position in range(2):
        if module.arguments[position] >= 0:
            compute_module(features, module.arguments[position])
            binding_count = append_bindings(features, module.arguments[position], bindings,
                                            binding_count)
    alone.indices[0], alone.count = index, 1
    features.grid.program.bindings, features.grid.program.binding_count = bindings, binding_count
    develop_modules(features, &alone, features.step_count, 4)
    features.grid.program.binding_count = 0
    for slot in range(DIRECTION_COUNT):
        values = features.grid.program.find_plane(Operand(module.output.variable, slot, SELF))
        planes.slots[slot] = features.pool.acquire_plane() if values else NULL
        if values:
            memcpy(planes.slots[slot], values, features.grid.site_count * sizeof(int16_t))
    planes.is_computed = True


cdef bint is_valid_module(FeatureSet features, int index) noexcept nogil:
    cdef ModulePlanes* planes = &features.module_planes[index]
    cdef int slot, variable = features.library.modules[index].output.variable
    cdef ModuleSet closure
    if not planes.validity:
        compute_module(features, index)
        closure.count = 0
        features.library.include_module(&closure, index)
        planes.validity = 1 if develop_modules(
            features, &closure, features.step_count - SETTLING_MARGIN, 1) else -1
        for slot in range(DIRECTION_COUNT):
            if planes.slots[slot] and memcmp(planes.slots[slot],
                                             features.grid.get_plane(Operand(variable, slot, SELF)),
                                             features.grid.site_count * sizeof(int16_t)):
                planes.validity = -1
    return planes.validity > 0


cdef void fill_column(FeatureSet features, Operand operand, Py_ssize_t column,
                      int16_t* scratch) noexcept nogil:
    cdef const int16_t* values = (features.inputs if operand.variable == INPUT
                                  else features.get_plane(operand))
    cdef int8_t* target = features.matrix + column
    cdef Py_ssize_t site
    if operand.site:
        features.grid.shift_plane(scratch, values, operand.site)
        values = scratch
    for site in range(features.grid.site_count):
        if features.inputs[site]:
            target[0] = compress_value(values[site])
            target += features.row_length


@cython.final
cdef class FeatureSet:
    def __init__(self, ModuleLibrary library, CellGrid grid, inputs, Py_ssize_t step_count):
        """`grid` is for this object alone, and `inputs` is one of its planes."""
        self.library, self.grid, self.step_count = library, grid, step_count
        self.buffers, self.value_digests = [inputs], set()
        self.inputs = <const int16_t*><size_t>inputs.ctypes.data
        self.pool = grid.create_plane_pool()
        self.module_planes = <ModulePlanes*>allocate_zeros(self.buffers,
                                                           MAX_MODULES * sizeof(ModulePlanes))
        self.scratch_genome = <Genome*>allocate_zeros(
            self.buffers, sizeof(Header) + MAX_USED_MODULES * MAX_MODULE_GENES * sizeof(Gene))

    def add_module(self, bytes template, bint is_colour, bint is_directed, arguments, float cost):
        """Add a module to the library, and return its register.

        `template` is packed genes, and `arguments` are up to two registers of earlier modules.
        Returns 0, and adds nothing, if the module's values here are constant or those of another.
        """
        cdef int position, offset, index = self.library.module_count
        cdef Module* module = &self.library.modules[index]
        cdef int variables[5]
        cdef Py_ssize_t used_count = self.pool.used_count
        if index == MAX_MODULES or len(template) > MAX_MODULE_GENES * sizeof(Gene):
            raise ValueError("the library or the module is too large")
        variables[0] = FIRST_MODULE_REGISTER + 8 * index + is_colour
        variables[1] = FIRST_MODULE_REGISTER + 8 * index + 2
        variables[4] = variables[1] + 4
        for position in range(2):
            variables[2 + position] = arguments[position] if position < len(arguments) else 0
            module.arguments[position] = get_module_index(variables[2 + position])
        module.gene_count, module.cost = len(template) // sizeof(Gene), cost
        module.output = Operand(variables[0], NORTH if is_directed else SELF, SELF)
        memcpy(module.genes, <const char*>template, len(template))
        for position in range(module.gene_count):
            module.genes[position].origin = LIBRARY
            for offset in range(module.genes[position].code_length):
                rename_operand(&module.genes[position].code[offset].a, variables)
                rename_operand(&module.genes[position].code[offset].b, variables)
        memset(&self.module_planes[index], 0, sizeof(ModulePlanes))
        compute_module(self, index)
        if self._is_informative(index):
            self.library.module_count += 1
            return variables[0]
        self.pool.used_count = used_count
        return 0

    def _is_informative(self, int index):
        cdef const Module* module = &self.library.modules[index]
        cdef const int16_t* values
        cdef Py_ssize_t site, first = 0
        cdef bint varies = False
        cdef int slot
        digest = xxhash.xxh3_64(seed=holds_colour(module.output.variable))
        while not self.inputs[first]:
            first += 1
        for slot in range(DIRECTION_COUNT):
            values = self.module_planes[index].slots[slot]
            if values and (slot == SELF) == (module.output.slot == SELF):
                digest.update((<const char*>values)[:2 * self.grid.site_count])
                site = first
                while not varies and site < self.grid.site_count:
                    varies = self.inputs[site] and values[site] != values[first]
                    site += 1
        count = len(self.value_digests)
        self.value_digests.add(digest.intdigest())
        return varies and len(self.value_digests) > count

    def find_range(self, int variable, int background):
        """Return the least and greatest plain value of a module at sites of other colours."""
        cdef const int16_t* values = self.get_plane(Operand(variable, SELF, SELF))
        cdef int low = 32767, high = -32768
        cdef Py_ssize_t site
        for site in range(self.grid.site_count):
            if self.inputs[site] and self.inputs[site] != background:
                low, high = min(low, values[site]), max(high, values[site])
        return low, high

    cdef const int16_t* get_plane(self, Operand operand) noexcept nogil:
        cdef int index = get_module_index(operand.variable)
        compute_module(self, index)
        return self.module_planes[index].slots[operand.slot] or self.grid.planes.zeros

    cdef int bind_modules(self, const Genome* genome, Binding* bindings) noexcept nogil:
        cdef int position, count = 0
        cdef ModuleSet used
        self.library.find_used_modules(genome, &used)
        for position in range(used.count):
            compute_module(self, used.indices[position])
            count = append_bindings(self, used.indices[position], bindings, count)
        return count

    cdef bint has_valid_modules(self, const Genome* genome) noexcept nogil:
        cdef int position
        cdef ModuleSet used
        self.library.find_used_modules(genome, &used)
        for position in range(used.count):
            if not is_valid_module(self, used.indices[position]):
                return False
        return True

    cdef void build_matrix(self) noexcept nogil:
        cdef const Section* section
        cdef int16_t* scratch
        cdef Operand operand
        cdef Py_ssize_t site, column, row_count = 0
        cdef int direction
        if self.matrix:
            return
        self.row_length = 8 * self.library.sections[1].width + self.library.sections[0].width
        with gil:
            self.row_indices = <int32_t*>allocate_zeros(self.buffers, 4 * self.grid.site_count)
            for site in range(self.grid.site_count):
                self.row_indices[site] = row_count
                row_count += self.inputs[site] != 0
            self.matrix = <int8_t*>allocate_zeros(self.buffers, row_count * self.row_length)
        scratch = self.pool.acquire_plane()
        for direction in range(DIRECTION_COUNT):
            if self.library.prior.is_one_row and direction % 4 != 3 and direction != SELF:
                continue
            section = &self.library.sections[direction != SELF]
            for column in range(section.width):
                operand = section.operands[column]
                if operand.variable:
                    operand.slot = direction if operand.slot else SELF
                    operand.site = direction if operand.site else SELF
                    fill_column(self, operand, self.get_section_offset(direction) + column, scratch)
