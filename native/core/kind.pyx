"""The base class of genome kinds. kind.pxd documents the contract."""


cdef class Kind:
    """Creates and varies genomes. The defaults suit a fixed-size genome without genes."""

    cdef Py_ssize_t get_size(self, const uint8_t* genome) noexcept nogil:
        return self.capacity

    cdef void create_genome(self, uint8_t* genome, VariationContext* context) noexcept nogil:
        pass

    cdef void assign_gene_ids(self, uint8_t* genome, VariationContext* context) noexcept nogil:
        pass

    cdef uint32_t vary_genome(self, uint8_t* genome, VariationContext* context) noexcept nogil:
        return 0

    cdef uint32_t cross_genomes(self, uint8_t* first, uint8_t* second,
                                VariationContext* context) noexcept nogil:
        return 0

    cdef uint32_t insert_donor(self, uint8_t* genome, const uint8_t* donor,
                               VariationContext* context) noexcept nogil:
        return 0

    cdef Py_ssize_t count_genes(self, const uint8_t* genome) noexcept nogil:
        return 0

    cdef const uint8_t* get_gene(self, const uint8_t* genome, Py_ssize_t index) noexcept nogil:
        return NULL

    cdef bint is_descendant(self, const uint8_t* gene, int64_t ancestor_id) noexcept nogil:
        return (<const int64_t*>gene)[0] == ancestor_id

    cdef int add_gene_parents(self, const uint8_t* genome, dict parents) except -1:
        cdef Py_ssize_t index, depth
        cdef const int64_t* ids
        for index in range(self.count_genes(genome)):
            ids = <const int64_t*>self.get_gene(genome, index)
            for depth in range(self.ancestor_count):
                if not ids[depth] or ids[depth] in parents:
                    break
                parents[ids[depth]] = ids[depth + 1]
        return 0

    cdef double compute_distance(self, const uint8_t* first, const uint8_t* second) noexcept nogil:
        cdef Py_ssize_t index, equal_count = 0
        cdef Py_ssize_t first_size = self.get_size(first), second_size = self.get_size(second)
        for index in range(min(first_size, second_size)):
            equal_count += first[index] == second[index]
        return 1 - <double>equal_count / max(first_size, second_size)

    def raise_pending_error(self):
        """Raise an exception that a `noexcept` method has deferred. By default there is none."""

    def compare_genomes(self, bytes first, bytes second):
        """Return the distance between two genomes, from 0 if equal to 1 if unrelated."""
        return self.compute_distance(first, second)

    def record_gene_parents(self, bytes genome, dict parents):
        """Map the id of each gene and stored ancestor to its parent's id, or 0, in `parents`."""
        self.add_gene_parents(genome, parents)

    def get_gene_ids(self, bytes genome):
        """Return the id of each gene, in the genome's order."""
        return [(<const int64_t*>self.get_gene(genome, index))[0]
                for index in range(self.count_genes(genome))]

    def get_genes(self, bytes genome):
        """Return the bytes of each gene, by its id."""
        cdef const uint8_t* gene
        genes = {}
        for index in range(self.count_genes(genome)):
            gene = self.get_gene(genome, index)
            genes[(<const int64_t*>gene)[0]] = gene[:self.gene_size]
        return genes
