/* Counts the set bits in an array of words, with the POPCNT instruction if the CPU has it. */

#include <stddef.h>
#include <stdint.h>

static inline __attribute__((always_inline)) size_t sum_ones(const uint64_t *words, size_t count) {
    size_t total = 0;
#pragma GCC unroll 8
    for (size_t i = 0; i < count; i++) total += __builtin_popcountll(words[i]);
    return total;
}

#if defined(__x86_64__)
__attribute__((target("popcnt"))) static size_t sum_ones_popcnt(const uint64_t *words, size_t count) {
    return sum_ones(words, count);
}
#endif

static inline size_t count_ones(const uint64_t *words, size_t count) {
#if defined(__x86_64__)
    if (__builtin_cpu_supports("popcnt")) return sum_ones_popcnt(words, count);
#endif
    return sum_ones(words, count);
}
