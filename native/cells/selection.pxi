# Counts the sites that candidate tests select, for error-directed variation.


cdef inline uint64_t test_word(const SiteTest* test, int copy, Py_ssize_t start) noexcept nogil:
    """Return a bit for each of 64 sites that passes the test."""
    cdef const int16_t* first = test.first_planes[copy] + start
    cdef const int16_t* second = test.second_planes[copy] + start
    cdef vec value = splat(test.value - (test.opcode == AT_LEAST))
    cdef vec results[2]
    cdef vec left, right
    cdef uint64_t bits = 0
    cdef int site, half
    for site from 0 <= site < 64 by 2 * LANES:
        for half in range(2):
            left = load(first + site + half * LANES)
            right = add_saturated(load(second + site + half * LANES), value)
            if test.opcode == IS_ODD:
                results[half] = is_equal(left & splat(1), splat(1))
            elif test.opcode == EQUALS:
                results[half] = is_equal(left, right)
            else:
                results[half] = is_greater(left, right)
        bits |= get_lane_signs(results[0], results[1]) << site
    return ~bits if test.negated else bits


cdef inline void filter_site_sets(CellGrid grid, const SiteTest* test, const uint64_t* sets,
                                  int set_count, uint64_t* results,
                                  Py_ssize_t* counts) noexcept nogil:
    cdef Py_ssize_t word, index, word_count = grid.plane_length // 64
    cdef Py_ssize_t set_size = word_count * test.copy_count
    cdef uint64_t passing, first, second, any_first, any_second
    cdef int copy
    counts[0] = counts[set_count - 1] = 0
    for word in range(word_count):
        any_first = any_second = 0
        for copy in range(test.copy_count):
            index = word * test.copy_count + copy
            first, second = sets[index], sets[set_size + index] if set_count == 2 else 0
            passing = test_word(test, copy, 64 * word) if first | second else 0
            any_first |= first & passing
            any_second |= second & passing
            if results:
                results[index] = first & passing
                if set_count == 2:
                    results[set_size + index] = second & passing
        counts[0] += count_bits(any_first)
        counts[set_count - 1] += count_bits(any_second)


cdef inline void count_chunk_matches(const MatrixSample* samples, int sample_count,
                                     const Py_ssize_t* offsets, const int8_t* column_references,
                                     MatchCounts* result) noexcept nogil:
    cdef vec totals[<int>RELATION_COUNT]
    cdef vec any_equal, all_equal, all_below, all_above, all_other_parity, values, references, equal
    cdef vec ones = splat_byte(1)
    cdef uint32_t copy_bits
    cdef int column, index, copy
    for column from 0 <= column < CHUNK_COLUMNS by 2 * LANES:
        for index in range(RELATION_COUNT):
            totals[index] = splat(0)
        for index in range(sample_count):
            any_equal = splat(0)
            all_equal = all_below = all_above = all_other_parity = splat(-1)
            copy_bits = samples[index].copy_bits
            while copy_bits:
                copy = find_lowest_bit(copy_bits)
                copy_bits &= copy_bits - 1
                values = load(<const int16_t*>(samples[index].row + offsets[copy] + column))
                references = (load(<const int16_t*>(column_references + column))
                              if column_references else splat_byte(samples[index].references[copy]))
                equal = is_byte_equal(values, references)
                any_equal |= equal
                all_equal &= equal
                all_below &= is_byte_greater(references, values)
                all_above &= is_byte_greater(values, references)
                all_other_parity &= values ^ references
            # No byte of a total exceeds 255, so adding whole lanes carries nothing.
            totals[<int>IS_EQUAL] = add_wrapped(totals[<int>IS_EQUAL], any_equal & ones)
            totals[<int>IS_UNEQUAL] = add_wrapped(totals[<int>IS_UNEQUAL], ~all_equal & ones)
            totals[<int>IS_NOT_BELOW] = add_wrapped(totals[<int>IS_NOT_BELOW], ~all_below & ones)
            totals[<int>IS_NOT_ABOVE] = add_wrapped(totals[<int>IS_NOT_ABOVE], ~all_above & ones)
            totals[<int>HAS_SAME_PARITY] = add_wrapped(totals[<int>HAS_SAME_PARITY],
                                                       ~all_other_parity & ones)
        for index in range(RELATION_COUNT):
            store(<int16_t*>&result.counts[index][column], totals[index])
