"""Creation, variation and decoding of bit-string genomes. kind.pxd documents the layout."""

cimport cython
from cpython.buffer cimport PyBUF_WRITABLE, PyBuffer_Release, PyObject_GetBuffer
from libc.math cimport ldexp, sqrt
from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

from islands._native.core.population cimport Population
from islands._native.core.random cimport (
    compute_portable_log, draw_below, draw_bernoulli, draw_exponential, draw_uint64, draw_uniform)

import numpy as np

cdef uint64_t ALL_BITS = 0xFFFFFFFFFFFFFFFFULL

cdef enum:
    # Rate levels range from -LEVEL_LIMIT to LEVEL_LIMIT.
    LEVEL_LIMIT = 24
    # On average, one variation in this many changes a given gene's level by 1.
    LEVEL_PERIOD = 8
    # A mispredicted branch costs more than a few redundant operations. So crossover processes every
    # word of a genome of up to this many words, and mutation always draws this many flip positions.
    BRANCHLESS_WORDS = 32
    BRANCHLESS_FLIPS = 3

MAX_LEVEL = LEVEL_LIMIT

# 2 ** (level / 2), indexed by level + LEVEL_LIMIT.
cdef double[2 * LEVEL_LIMIT + 1] LEVEL_FACTORS = [
    ldexp(sqrt(1 + step % 2), step // 2 - LEVEL_LIMIT // 2) for step in range(2 * LEVEL_LIMIT + 1)
]

# The eight bits of each byte value. They are int64 so that a user's `sum(x)` cannot overflow.
cdef int64_t[256 * 8] BITS_BY_BYTE = [byte >> bit & 1 for byte in range(256) for bit in range(8)]

# PREFIX_MASKS[BRANCHLESS_WORDS - n + i] is all ones if i < n, and otherwise 0.
cdef uint64_t[2 * BRANCHLESS_WORDS] PREFIX_MASKS = (
    [ALL_BITS] * BRANCHLESS_WORDS + [0] * BRANCHLESS_WORDS)


cdef inline bint get_bit(const uint8_t* genome, size_t position) noexcept nogil:
    return ((<const uint64_t*>genome)[position >> 6] >> (position & 63)) & 1


cdef inline void flip_bit(uint8_t* genome, size_t position) noexcept nogil:
    (<uint64_t*>genome)[position >> 6] ^= 1ULL << (position & 63)


cdef inline uint64_t get_field(const uint8_t* genome, size_t start, size_t width) noexcept nogil:
    """Return the `width` bits from `start` on, which may span two words."""
    cdef const uint64_t* word = <const uint64_t*>genome + (start >> 6)
    cdef uint64_t value = word[0] >> (start & 63)
    if (start & 63) + width > 64:
        value |= word[1] << (64 - (start & 63))
    return value & (ALL_BITS >> (64 - width))


cdef inline void set_field(uint8_t* genome, size_t start, size_t width,
                           uint64_t value) noexcept nogil:
    cdef uint64_t* word = <uint64_t*>genome + (start >> 6)
    cdef uint64_t change = get_field(genome, start, width) ^ value
    word[0] ^= change << (start & 63)
    if (start & 63) + width > 64:
        word[1] ^= change >> (64 - (start & 63))


cdef inline uint64_t build_mask(size_t word, size_t start, size_t stop) noexcept nogil:
    """Return the mask of the bits of `word` in the segment [start, stop), which must overlap it."""
    return ((ALL_BITS << (start & 63) if word == start >> 6 else ALL_BITS)
            & (ALL_BITS >> (-stop & 63) if word == (stop - 1) >> 6 else ALL_BITS))


cdef inline (Py_ssize_t, Py_ssize_t) draw_segment(Rng* rng, Py_ssize_t bit_count) noexcept nogil:
    """Return a uniformly random pair with 0 <= start < stop <= bit_count."""
    cdef Py_ssize_t first = draw_below(rng, bit_count + 1), second = draw_below(rng, bit_count)
    second += second >= first
    return min(first, second), max(first, second)


cdef bint flip_at_rate(uint8_t* genome, Py_ssize_t start, Py_ssize_t stop, double rate,
                       Rng* rng) noexcept nogil:
    """Flip each bit of [start, stop) with probability `rate`, and return whether any flipped.

    It draws the geometrically distributed gaps between flips, so its time depends on their number.
    """
    cdef Py_ssize_t position = start
    cdef bint has_flipped = False
    cdef double gap, hazard
    if rate <= 0:
        return False
    if rate >= 1:
        for position in range(start, stop):
            flip_bit(genome, position)
        return True
    hazard = rate if rate < 1e-9 else -compute_portable_log(1 - rate)
    while True:
        gap = draw_exponential(rng) / hazard
        if gap >= stop - position:
            return has_flipped
        position += <Py_ssize_t>gap + 1
        flip_bit(genome, position - 1)
        has_flipped = True


cdef void reverse_segment(uint8_t* genome, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    cdef Py_ssize_t offset
    for offset in range((stop - start) // 2):
        if get_bit(genome, start + offset) != get_bit(genome, stop - 1 - offset):
            flip_bit(genome, start + offset)
            flip_bit(genome, stop - 1 - offset)


cdef inline void swap_masked(uint8_t* first, uint8_t* second, Py_ssize_t word,
                             uint64_t mask) noexcept nogil:
    cdef uint64_t change = ((<uint64_t*>first)[word] ^ (<uint64_t*>second)[word]) & mask
    (<uint64_t*>first)[word] ^= change
    (<uint64_t*>second)[word] ^= change


cdef inline void swap_levels(int8_t* first, int8_t* second, Py_ssize_t gene) noexcept nogil:
    first[gene], second[gene] = second[gene], first[gene]


cdef inline void unpack_bits(const uint8_t* genome, int64_t* bits, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t byte, bit
    for byte in range(count // 8):
        memcpy(bits + 8 * byte, &BITS_BY_BYTE[8 * genome[byte]], 8 * sizeof(int64_t))
    for bit in range(count // 8 * 8, count):
        bits[bit] = get_bit(genome, bit)


@cython.final
cdef class Bits(Kind):
    """The compiled part of `islands.genomes.bits.Bits`, which validates the arguments.

    `bounds` is a float64 array of shape (length, 2), or (0, 2) for the PLAIN encoding.
    """

    def __init__(self, Py_ssize_t length, Py_ssize_t precision, Encoding encoding, bounds,
                 Operator crossover, double mutation_rate, double inversion_rate,
                 double conjugation_rate, bint has_gene_rates):
        self.length = length
        self.precision = precision
        self.bit_count = length * precision
        self.word_count = (self.bit_count + 63) // 64
        self.capacity = 8 * self.word_count + has_gene_rates * length
        self.encoding = encoding
        self.bounds_buffer = bounds.tobytes()
        self.bounds = <const double*><char*>self.bounds_buffer
        self.crossover = crossover
        self.mutation_rate = mutation_rate
        self.inversion_rate = inversion_rate
        self.conjugation_rate = conjugation_rate
        self.has_gene_rates = has_gene_rates
        self.build_flip_table()

    # Reals

    cdef double decode_real(self, const uint8_t* genome, Py_ssize_t gene) noexcept nogil:
        cdef uint64_t code = get_field(genome, gene * self.precision, self.precision)
        cdef double low = self.bounds[2 * gene], high = self.bounds[2 * gene + 1]
        cdef double fraction, as_double
        cdef float as_float
        cdef int shift
        if self.encoding == FLOAT:
            memcpy(&as_double, &code, sizeof(double))
            memcpy(&as_float, &code, sizeof(float))
            return as_double if self.precision == 64 else as_float
        if self.encoding == GRAY:
            for shift in range(6):
                code ^= code >> (1 << shift)
        fraction = <double>code / <double>(ALL_BITS >> (64 - self.precision))
        return high if fraction == 1 else min(low + (high - low) * fraction, high)

    cdef void encode_real(self, uint8_t* genome, Py_ssize_t gene, double value) noexcept nogil:
        cdef double low = self.bounds[2 * gene], high = self.bounds[2 * gene + 1]
        cdef float as_float = <float>value
        cdef uint64_t code = 0, max_code = ALL_BITS >> (64 - self.precision)
        if low == high:
            code = 0
        elif self.encoding != FLOAT:
            code = <uint64_t>((value - low) / (high - low) * max_code + 0.5)
            if self.encoding == GRAY:
                code ^= code >> 1
        elif self.precision == 64:
            memcpy(&code, &value, sizeof(double))
        else:
            memcpy(&code, &as_float, sizeof(float))
        set_field(genome, gene * self.precision, self.precision, code)

    cdef void randomize_real(self, uint8_t* genome, Py_ssize_t gene, Rng* rng) noexcept nogil:
        cdef double low = self.bounds[2 * gene], high = self.bounds[2 * gene + 1]
        self.encode_real(genome, gene, min(low + (high - low) * draw_uniform(rng), high))

    cdef void repair_reals(self, uint8_t* genome, Rng* rng) noexcept nogil:
        """Randomize each real that is NaN or out of bounds, which the FLOAT encoding allows."""
        cdef Py_ssize_t gene
        cdef double value
        for gene in range(self.length):
            value = self.decode_real(genome, gene)
            if not self.bounds[2 * gene] <= value <= self.bounds[2 * gene + 1]:
                self.randomize_real(genome, gene, rng)

    # Creation and mutation

    cdef inline int8_t* get_levels(self, const uint8_t* genome) noexcept nogil:
        return <int8_t*>genome + 8 * self.word_count

    cdef void create_genome(self, uint8_t* genome, VariationContext* context) noexcept nogil:
        cdef uint64_t* words = <uint64_t*>genome
        cdef Py_ssize_t word, gene
        for word in range(self.word_count):
            words[word] = draw_uint64(context.rng) & build_mask(word, 0, self.bit_count)
        memset(self.get_levels(genome), 0, self.has_gene_rates * self.length)
        if self.encoding == FLOAT:
            for gene in range(self.length):
                self.randomize_real(genome, gene, context.rng)

    cdef uint32_t vary_genome(self, uint8_t* genome, VariationContext* context) noexcept nogil:
        cdef Rng* rng = context.rng
        cdef uint32_t operators = 0
        cdef Py_ssize_t start, stop, donor
        if context.donor_count and draw_bernoulli(rng, self.conjugation_rate):
            donor = draw_below(rng, context.donor_count)
            self.copy_segment(genome, context.donors + donor * context.donor_stride, rng)
            operators |= 1 << <int>CONJUGATION
        if self.inversion_rate and draw_bernoulli(
                rng, self.inversion_rate * context.mutation_scale):
            start, stop = draw_segment(rng, self.bit_count)
            reverse_segment(genome, start, stop)
            operators |= 1 << <int>INVERSION
        operators |= self.mutate_bits(genome, context) << <int>MUTATION
        if self.encoding == FLOAT:
            self.repair_reals(genome, rng)
        return operators

    cdef void build_flip_table(self) noexcept:
        """Tabulate the Poisson distribution of the flip count, if its mean is small.

        Flips at uniformly random positions, which may coincide, leave each bit changed
        independently with probability p if their count is Poisson with a mean of -log(1 - 2p) / 2
        per bit.
        """
        cdef double mean, term = 1, total = 0
        cdef double[FLIP_TABLE_SIZE] partial_sums
        cdef int count
        self.has_flip_table = (
            self.mutation_rate <= min(0.05, 8.0 / self.bit_count) and not self.has_gene_rates)
        if not self.has_flip_table:
            return
        mean = -compute_portable_log(1 - 2 * self.mutation_rate) / 2 * self.bit_count
        for count in range(FLIP_TABLE_SIZE):
            total += term
            partial_sums[count] = total
            term *= mean / (count + 1)
        for count in range(FLIP_TABLE_SIZE):
            self.flip_table[count] = <uint64_t>ldexp(partial_sums[count] / total, 32)

    cdef inline bint mutate_bits(self, uint8_t* genome, VariationContext* context) noexcept nogil:
        """Flip each bit independently, and return whether any flip was made."""
        cdef int count
        if self.has_gene_rates:
            return self.mutate_by_gene(genome, context)
        if not self.has_flip_table or context.mutation_scale != 1:
            return flip_at_rate(genome, 0, self.bit_count,
                                self.mutation_rate * context.mutation_scale, context.rng)
        cdef Rng rng = context.rng[0]
        cdef uint64_t* words = <uint64_t*>genome
        # Each 64-bit draw supplies two 32-bit samples. The first determines the flip count.
        cdef uint64_t position, bit_count = self.bit_count, random_bits = draw_uint64(&rng)
        cdef uint64_t sample = random_bits & 0xFFFFFFFFULL
        for count in range(BRANCHLESS_FLIPS):
            random_bits = draw_uint64(&rng) if count & 1 else random_bits >> 32
            position = (random_bits & 0xFFFFFFFFULL) * bit_count >> 32
            words[position >> 6] ^= <uint64_t>(sample >= self.flip_table[count]) << (position & 63)
        context.rng[0] = rng
        count = BRANCHLESS_FLIPS
        while sample >= self.flip_table[count]:
            flip_bit(genome, draw_below(context.rng, bit_count))
            count += 1
        return sample >= self.flip_table[0]

    cdef bint mutate_by_gene(self, uint8_t* genome, VariationContext* context) noexcept nogil:
        """Mutate each gene's level and then the gene, so that selection acts on the new level."""
        cdef int8_t* levels = self.get_levels(genome)
        cdef Py_ssize_t gene, start
        cdef bint has_flipped = False
        cdef double rate
        cdef int sample, level
        for gene in range(self.length):
            sample = draw_below(context.rng, 2 * LEVEL_PERIOD)
            level = levels[gene] + (sample == 0) - (sample == 1)
            level = max(min(level, LEVEL_LIMIT), -LEVEL_LIMIT)
            levels[gene] = level
            rate = self.mutation_rate * context.mutation_scale * LEVEL_FACTORS[level + LEVEL_LIMIT]
            rate = min(rate, 0.5)
            start = gene * self.precision
            if self.precision > 1:
                has_flipped |= flip_at_rate(genome, start, start + self.precision, rate,
                                            context.rng)
            elif draw_bernoulli(context.rng, rate):
                flip_bit(genome, start)
                has_flipped = True
        return has_flipped

    # Recombination. A gene's rate level is inherited together with its first bit.

    cdef inline Py_ssize_t find_next_gene(self, Py_ssize_t position) noexcept nogil:
        """Return the first gene that starts at or after the bit `position`."""
        return (position + self.precision - 1) // self.precision

    cdef void copy_segment(self, uint8_t* genome, const uint8_t* donor, Rng* rng) noexcept nogil:
        """Conjugation: copy a random segment of `donor` to the same position in `genome`."""
        cdef uint64_t* words = <uint64_t*>genome
        cdef const uint64_t* donor_words = <const uint64_t*>donor
        cdef Py_ssize_t word, start, stop
        start, stop = draw_segment(rng, self.bit_count)
        for word in range(start >> 6, (stop + 63) >> 6):
            words[word] ^= (words[word] ^ donor_words[word]) & build_mask(word, start, stop)
        if self.has_gene_rates:
            start, stop = self.find_next_gene(start), self.find_next_gene(stop)
            memcpy(self.get_levels(genome) + start, self.get_levels(donor) + start, stop - start)

    cdef inline void swap_segment(self, uint8_t* first, uint8_t* second, Py_ssize_t start,
                                  Py_ssize_t stop) noexcept nogil:
        cdef Py_ssize_t word, gene
        cdef Py_ssize_t word_count = self.word_count, low = start >> 6, high = (stop - 1) >> 6
        if word_count <= BRANCHLESS_WORDS:
            for word in range(word_count):
                swap_masked(first, second, word, PREFIX_MASKS[BRANCHLESS_WORDS - low + word]
                            ^ PREFIX_MASKS[BRANCHLESS_WORDS - high + word])
        else:
            for word in range(low, high):
                swap_masked(first, second, word, ALL_BITS)
        # The words [low, high) are now swapped whole. Correct the two that hold the segment's ends.
        swap_masked(first, second, low, ~(ALL_BITS << (start & 63)))
        swap_masked(first, second, high, ALL_BITS >> (-stop & 63))
        if self.has_gene_rates:
            for gene in range(self.find_next_gene(start), self.find_next_gene(stop)):
                swap_levels(self.get_levels(first), self.get_levels(second), gene)

    cdef inline void swap_random_bits(self, uint8_t* first, uint8_t* second,
                                      Rng* rng) noexcept nogil:
        cdef Py_ssize_t word, gene
        cdef Rng local_rng = rng[0]
        cdef uint64_t mask
        for word in range(self.word_count):
            mask = draw_uint64(&local_rng)
            swap_masked(first, second, word, mask)
            if self.has_gene_rates:
                for gene in range(self.find_next_gene(64 * word),
                                  min(self.find_next_gene(64 * word + 64), self.length)):
                    if (mask >> (gene * self.precision & 63)) & 1:
                        swap_levels(self.get_levels(first), self.get_levels(second), gene)
        rng[0] = local_rng

    cdef uint32_t cross_genomes(self, uint8_t* first, uint8_t* second,
                                VariationContext* context) noexcept nogil:
        cdef Rng* rng = context.rng
        cdef Py_ssize_t start, stop
        if self.crossover == CONJUGATION:
            self.copy_segment(first, second, rng)
        elif self.crossover == UNIFORM:
            self.swap_random_bits(first, second, rng)
        elif self.crossover == TWO_POINT and self.bit_count > 2:
            start, stop = draw_segment(rng, self.bit_count - 2)
            self.swap_segment(first, second, start + 1, stop + 1)
        elif self.bit_count > 1:
            start = 1 + draw_below(rng, self.bit_count - 1)
            self.swap_segment(first, second, start, self.bit_count)
        if self.encoding == FLOAT:
            self.repair_reals(first, rng)
            self.repair_reals(second, rng)
        return 1 << <int>self.crossover

    cdef double compute_distance(self, const uint8_t* first, const uint8_t* second) noexcept nogil:
        cdef Py_ssize_t word, hamming_distance = 0
        cdef uint64_t difference
        for word in range(self.word_count):
            difference = (<const uint64_t*>first)[word] ^ (<const uint64_t*>second)[word]
            hamming_distance += count_ones(&difference, 1)
        # Unrelated strings differ in half of their bits.
        return min(2.0 * hamming_distance / self.bit_count, 1)

    # Phenotypes, which are int64 for the PLAIN encoding and otherwise float64

    def decode_population(self, Population population, Py_ssize_t start, Py_ssize_t stop):
        """Return the phenotypes of population[start:stop], of shape (stop - start, length)."""
        if not 0 <= start <= stop <= population.size:
            raise IndexError(f"no slots {start} to {stop} in a population of {population.size}")
        return decode_rows(self, population.get_genome(start), population.stride, stop - start)

    def decode_genome(self, bytes genome not None):
        """Return the phenotype of `genome`, of shape (length,)."""
        if len(genome) != self.capacity:
            raise ValueError(f"expected a genome of {self.capacity} bytes, not {len(genome)}")
        return decode_rows(self, genome, 0, 1)[0]

    def encode_phenotype(self, phenotype):
        """Return the genome nearest to `length` values, which must be within their bounds."""
        cdef bytes value_buffer = np.asarray(phenotype, float).reshape(self.length).tobytes()
        cdef const double* values = <const double*><char*>value_buffer
        cdef bytearray genome_buffer = bytearray(self.capacity)
        cdef uint8_t* genome = genome_buffer
        cdef Py_ssize_t gene
        for gene in range(self.length):
            if self.encoding != PLAIN:
                self.encode_real(genome, gene, values[gene])
            elif values[gene]:
                flip_bit(genome, gene)
        return bytes(genome_buffer)


cdef decode_rows(Bits kind, const uint8_t* genomes, Py_ssize_t stride, Py_ssize_t count):
    phenotypes = np.empty((count, kind.length), np.int64 if kind.encoding == PLAIN else float)
    cdef Py_buffer view
    cdef Py_ssize_t row, gene, length = kind.length
    cdef const uint8_t* genome
    PyObject_GetBuffer(phenotypes, &view, PyBUF_WRITABLE)
    for row in range(count):
        genome = genomes + row * stride
        if kind.encoding == PLAIN:
            unpack_bits(genome, <int64_t*>view.buf + row * length, length)
        else:
            for gene in range(length):
                (<double*>view.buf)[row * length + gene] = kind.decode_real(genome, gene)
    PyBuffer_Release(&view)
    return phenotypes
