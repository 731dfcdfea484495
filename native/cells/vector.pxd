# Only a kernel build may cimport this: the width follows the compiler's flags.

from libc.stdint cimport int8_t, int16_t, int32_t, uint64_t


cdef extern from "vector.h" nogil:
    # Declared as a number so that Cython lets the operators through. A mask's lanes are -1 or 0.
    ctypedef long long vec
    enum: LANES
    # Whether `permute_lanes` is one instruction.
    enum: HAS_FAST_PERMUTE

    int16_t* hide_address(const int16_t* address)
    vec load(const int16_t* source)
    void store(int16_t* target, vec a)
    vec splat(int16_t value)
    vec splat_pair(const int32_t* pair)
    vec get_lane_indices()
    # Each lane from the index that `lanes` names, in a and b laid end to end.
    vec permute_lanes(vec a, vec b, vec lanes)
    vec permute_where(vec mask, vec a, vec lanes)
    # The second half of a, and the first of b.
    vec join_halves(vec a, vec b)
    # target += a, in the lanes whose sign is set.
    void add_where(vec signs, int16_t* target, vec a)
    vec is_greater(vec a, vec b)
    vec is_equal(vec a, vec b)
    vec add_wrapped(vec a, vec b)
    vec widen_sign(vec a)
    vec choose_bytes(vec signs, vec a, vec b)
    uint64_t get_byte_signs(vec a)
    vec pack_bytes(vec a, vec b)
    vec unpack_first(vec a)
    vec unpack_second(vec a)
    vec choose(vec mask, vec a, vec b)
    vec add_saturated(vec a, vec b)
    vec subtract_saturated(vec a, vec b)
    vec get_minimum(vec a, vec b)
    vec get_maximum(vec a, vec b)
    vec multiply_high(vec a, vec b)
    bint has_any_lane(vec mask)
    int sum_lanes(vec a)
    # A bit for each lane of a, and then of b.
    uint64_t get_lane_signs(vec a, vec b)
    # These treat a vector as twice as many signed bytes.
    vec splat_byte(int8_t value)
    vec is_byte_greater(vec a, vec b)
    vec is_byte_equal(vec a, vec b)

    int find_lowest_bit "__builtin_ctz"(unsigned int bits)
    int count_bits "__builtin_popcountll"(unsigned long long bits)
    # Cython defines these.
    bint likely(bint condition)
    bint unlikely(bint condition)
