"""The storage of individuals. population.pxd documents the layout."""

cimport cython

import numpy as np

from islands.individual import Individual as PythonIndividual

# The layout of the struct `Individual`, for NumPy.
INDIVIDUAL_DTYPE = np.dtype([
    ("id", "i8"),
    ("parent_id", "i8"),
    ("best_ancestor_id", "i8"),
    ("score", "f8"),
    ("reported_score", "f8"),
    ("parent_score", "f8"),
    ("threshold", "f8"),
    ("mutation_scale", "f8"),
    ("case_seed", "u8"),
    ("expressed", "u8", EXPRESSED_WORDS),
    ("operators", "u4"),
    ("slot", "i4"),
    ("status", "i8"),
])
assert INDIVIDUAL_DTYPE.itemsize == sizeof(Individual)

cdef enum:
    CACHE_LINE_BYTES = 64
    # Genomes are passed to the hash function in chunks of about this size.
    DIGEST_CHUNK_BYTES = 1 << 16
    MAX_DIVERSITY_PAIRS = 16


def round_up_to_cache_line(size):
    """Return the smallest multiple of the cache line size that is at least `size`."""
    return size + -size % CACHE_LINE_BYTES


def allocate_aligned_rows(row_count, stride):
    """Return a zeroed uint8 array of shape (row_count, stride) that starts on a cache line."""
    buffer = np.zeros(row_count * stride + CACHE_LINE_BYTES, np.uint8)
    start = -buffer.ctypes.data % CACHE_LINE_BYTES
    return buffer[start:start + row_count * stride].reshape(row_count, stride)


cdef inline void* get_address(array):
    return <void*><size_t>array.ctypes.data


@cython.final
cdef class Population:
    """A fixed number of slots for individuals, all initially zero.

    Args:
        kind: The kind of the genomes.
        size: The number of slots.
        error_count: The length of each individual's error row.
    """

    def __init__(self, Kind kind, Py_ssize_t size, Py_ssize_t error_count):
        self.kind = kind
        self.size = size
        self.error_count = error_count
        self.stride = round_up_to_cache_line(kind.capacity)
        self.records = np.zeros(size, INDIVIDUAL_DTYPE)
        self.genomes = allocate_aligned_rows(size, self.stride)
        self.errors = np.zeros((size, error_count))
        self.traces = np.zeros((size, kind.trace_size), np.uint8)
        self.individuals = <Individual*>get_address(self.records)
        self.genome_data = <uint8_t*>get_address(self.genomes)
        self.error_data = <double*>get_address(self.errors)
        self.trace_data = <uint8_t*>get_address(self.traces)

    cdef Py_ssize_t check_slot(self, Py_ssize_t slot) except -1:
        if not 0 <= slot < self.size:
            raise IndexError(f"no slot {slot} in a population of {self.size}")
        return slot

    def get_genome_bytes(self, Py_ssize_t slot):
        """Return a copy of the genome in `slot`."""
        cdef uint8_t* genome = self.get_genome(self.check_slot(slot))
        return genome[:self.kind.get_size(genome)]

    def set_genome(self, Py_ssize_t slot, bytes genome):
        """Overwrite the genome in `slot`, and leave its record unchanged."""
        if len(genome) > self.kind.capacity:
            raise ValueError(f"a genome of {len(genome)} bytes exceeds {self.kind.capacity}")
        memcpy(self.get_genome(self.check_slot(slot)), <char*>genome, len(genome))

    def get_individual(self, Py_ssize_t slot):
        """Return a copy of everything in `slot`, as an `islands.individual.Individual`."""
        cdef Individual* individual = &self.individuals[self.check_slot(slot)]
        return PythonIndividual(
            individual.id,
            individual.score,
            individual.reported_score,
            individual.status == SOLVED,
            self.get_genome_bytes(slot),
            (<char*>individual)[:sizeof(Individual)],
            (<char*>self.get_errors(slot))[:self.error_count * sizeof(double)],
            self.get_trace(slot)[:self.kind.trace_size],
        )

    def set_individual(self, Py_ssize_t slot, individual):
        """Overwrite `slot`. Raises ValueError if `individual` has another layout."""
        cdef bytes record = individual.record, errors = individual.errors, trace = individual.trace
        sizes = len(record), len(errors), len(trace)
        expected = sizeof(Individual), self.error_count * sizeof(double), self.kind.trace_size
        if sizes != expected:
            raise ValueError(
                f"the individual's record, errors and trace have {sizes} bytes, not {expected}")
        self.set_genome(slot, individual.genome)
        memcpy(&self.individuals[slot], <char*>record, len(record))
        memcpy(self.get_errors(slot), <char*>errors, len(errors))
        memcpy(self.get_trace(slot), <char*>trace, len(trace))

    def get_scores(self):
        """Return the score of each slot, as a list."""
        return [self.individuals[slot].score for slot in range(self.size)]

    def rank_scored_slots(self):
        """Return the slots that have been evaluated, best first."""
        cdef Py_ssize_t slot
        slots = [slot for slot in range(self.size) if self.individuals[slot].status != UNSCORED]
        slots.sort(key=self.get_scores().__getitem__, reverse=True)
        return slots

    def compute_diversity(self):
        """Return the mean distance within a sample of evenly spaced pairs of genomes."""
        cdef Py_ssize_t pair, slot, half = self.size // 2
        cdef Py_ssize_t pair_count = min(half, <Py_ssize_t>MAX_DIVERSITY_PAIRS)
        cdef double total = 0
        for pair in range(pair_count):
            slot = pair * half // pair_count
            total += self.kind.compute_distance(self.get_genome(slot), self.get_genome(slot + half))
        return total / max(pair_count, 1)

    def record_gene_parents(self, dict parents):
        """Apply `Kind.record_gene_parents` to every genome."""
        cdef Py_ssize_t slot
        for slot in range(self.size):
            self.kind.add_gene_parents(self.get_genome(slot), parents)

    def fill_digest(self, digest):
        """Update a hashlib-style object with all contents, except the unused bytes of genomes."""
        cdef Py_ssize_t slot, genome_size, chunk_size = 0
        cdef bytearray chunk = bytearray(
            min(self.size * self.stride, DIGEST_CHUNK_BYTES + self.stride))
        digest.update(self.records)
        digest.update(self.errors)
        digest.update(self.traces)
        for slot in range(self.size):
            genome_size = self.kind.get_size(self.get_genome(slot))
            memcpy(<char*>chunk + chunk_size, self.get_genome(slot), genome_size)
            chunk_size += genome_size
            if chunk_size >= DIGEST_CHUNK_BYTES or slot == self.size - 1:
                digest.update(memoryview(chunk)[:chunk_size])
                chunk_size = 0
