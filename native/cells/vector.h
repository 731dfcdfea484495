/* Vectors of int16 at the width of the level being compiled. C's operators work lane by lane.
   vector.pxd says what each primitive does. */
#include <stdint.h>

#if defined(__AVX512BW__)
#define LANES 32
#define X86(name, ...) ((vec)_mm512_##name(__VA_ARGS__))
#define raw(a) ((__m512i)(a))
#elif defined(__AVX2__)
#define LANES 16
#define X86(name, ...) ((vec)_mm256_##name(__VA_ARGS__))
#define raw(a) ((__m256i)(a))
#elif defined(__SSE2__)
#define LANES 8
#define X86(name, ...) ((vec)_mm_##name(__VA_ARGS__))
#define raw(a) ((__m128i)(a))
#else
#define LANES 8
#endif

#if LANES > 8
#include <immintrin.h>
#elif defined(X86)
#include <emmintrin.h>
#elif defined(__ARM_NEON)
#include <arm_neon.h>
#endif

/* The kernel counts on its inline functions being specialised for their constant arguments. */
#undef CYTHON_INLINE
#define CYTHON_INLINE inline __attribute__((always_inline))
#define PRIMITIVE static CYTHON_INLINE
#define EACH_LANE(value) vec c; for (int i = 0; i < LANES; i++) c[i] = (value); return c
#define HAS_FAST_PERMUTE (LANES == 32)

typedef int16_t vec __attribute__((vector_size(2 * LANES)));
typedef int16_t unaligned_vec __attribute__((vector_size(2 * LANES), aligned(2)));
typedef uint16_t unsigned_vec __attribute__((vector_size(2 * LANES)));
typedef int8_t byte_vec __attribute__((vector_size(2 * LANES)));
typedef int32_t pair_vec __attribute__((vector_size(2 * LANES)));
typedef uint64_t word_vec __attribute__((vector_size(2 * LANES)));

PRIMITIVE int16_t *hide_address(const int16_t *address) {
    __asm__ volatile("" : "+r"(address));
    return (int16_t *)address;
}

PRIMITIVE vec load(const int16_t *from) { return *(const unaligned_vec *)from; }
PRIMITIVE void store(int16_t *to, vec a) { *(unaligned_vec *)to = a; }
PRIMITIVE vec splat(int16_t value) { return (vec){0} + value; }
PRIMITIVE vec splat_pair(const int32_t *pair) { return (vec)((pair_vec){0} + *pair); }
PRIMITIVE vec get_lane_indices(void) {
    static const int16_t numbers[32] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16,
                                        17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31};
    return load(numbers);
}
PRIMITIVE vec is_greater(vec a, vec b) { return a > b; }
PRIMITIVE vec is_equal(vec a, vec b) { return a == b; }
PRIMITIVE vec add_wrapped(vec a, vec b) { return (vec)((unsigned_vec)a + (unsigned_vec)b); }

PRIMITIVE vec splat_byte(int8_t value) { return (vec)((byte_vec){0} + value); }
PRIMITIVE vec is_byte_greater(vec a, vec b) { return (vec)((byte_vec)a > (byte_vec)b); }
PRIMITIVE vec is_byte_equal(vec a, vec b) { return (vec)((byte_vec)a == (byte_vec)b); }

PRIMITIVE int sum_lanes(vec a) {
    int sum = 0;
    for (int i = 0; i < LANES; i++) sum += a[i];
    return sum;
}

#if LANES == 16
/* With the intrinsic, GCC 12 first compares the signs with zero. */
PRIMITIVE vec choose_bytes(vec signs, vec a, vec b) {
    vec chosen;
    __asm__("vpblendvb %1, %2, %3, %0" : "=x"(chosen) : "x"(signs), "x"(a), "x"(b));
    return chosen;
}
PRIMITIVE vec choose(vec mask, vec a, vec b) { return choose_bytes(mask, a, b); }
/* More of the processor's ports can compare than shift. */
PRIMITIVE vec widen_sign(vec a) {
    vec mask;
    __asm__("vpcmpgtw %1, %2, %0" : "=x"(mask) : "x"(a), "x"(splat(0)));
    return mask;
}
#else
PRIMITIVE vec widen_sign(vec a) { return a >> 15; }
PRIMITIVE vec choose(vec mask, vec a, vec b) { return (mask & a) | (~mask & b); }
#endif

#if LANES == 32
/* With the intrinsic, GCC 12 makes two needless copies of b. */
PRIMITIVE vec choose_bytes(vec signs, vec a, vec b) {
    __asm__("vmovdqu8 %2, %0%{%1%}" : "+v"(b) : "Yk"(_mm512_movepi8_mask(raw(signs))), "v"(a));
    return b;
}
PRIMITIVE void add_where(vec signs, int16_t *to, vec a) {
    vec b = load(to);
    store(to, X86(mask_add_epi16, raw(b), _mm512_movepi16_mask(raw(signs)), raw(b), raw(a)));
}
PRIMITIVE vec permute_lanes(vec a, vec b, vec lanes) { return X86(permutex2var_epi16, raw(a), raw(lanes), raw(b)); }
PRIMITIVE vec permute_where(vec mask, vec a, vec lanes) {
    return X86(maskz_permutexvar_epi16, _mm512_movepi16_mask(raw(mask)), raw(lanes), raw(a));
}
PRIMITIVE vec join_halves(vec a, vec b) { return (vec)_mm512_alignr_epi64(raw(b), raw(a), 4); }
#else
#if LANES == 8
PRIMITIVE vec choose_bytes(vec signs, vec a, vec b) { return choose((vec)((byte_vec)signs < 0), a, b); }
#endif
PRIMITIVE void add_where(vec signs, int16_t *to, vec a) { store(to, load(to) + (widen_sign(signs) & a)); }
PRIMITIVE vec permute_lanes(vec a, vec b, vec lanes) { EACH_LANE((lanes[i] & LANES ? b : a)[lanes[i] & (LANES - 1)]); }
PRIMITIVE vec permute_where(vec mask, vec a, vec lanes) { return mask & permute_lanes(a, a, lanes); }
PRIMITIVE vec join_halves(vec a, vec b) { return permute_lanes(a, b, get_lane_indices() + LANES / 2); }
#endif

#if LANES == 32
PRIMITIVE uint64_t get_byte_signs(vec a) { return _mm512_movepi8_mask(raw(a)); }
#elif LANES == 16
PRIMITIVE uint64_t get_byte_signs(vec a) { return (uint32_t)_mm256_movemask_epi8(raw(a)); }
#elif defined(X86)
PRIMITIVE uint64_t get_byte_signs(vec a) { return _mm_movemask_epi8(raw(a)); }
#else
PRIMITIVE uint64_t get_byte_signs(vec a) { return (((word_vec)a)[0] | ((word_vec)a)[1]) & 0x8080808080808080; }
#endif

PRIMITIVE int has_any_lane(vec mask) { return get_byte_signs(mask) != 0; }

#ifdef X86
PRIMITIVE vec pack_bytes(vec a, vec b) { return X86(packs_epi16, raw(a), raw(b)); }
PRIMITIVE vec unpack_first(vec a) { return X86(unpacklo_epi8, raw(a), raw(splat(0))); }
PRIMITIVE vec unpack_second(vec a) { return X86(unpackhi_epi8, raw(a), raw(splat(0))); }
PRIMITIVE vec get_minimum(vec a, vec b) { return X86(min_epi16, raw(a), raw(b)); }
PRIMITIVE vec get_maximum(vec a, vec b) { return X86(max_epi16, raw(a), raw(b)); }
PRIMITIVE vec multiply_high(vec a, vec b) { return X86(mulhi_epu16, raw(a), raw(b)); }
PRIMITIVE vec add_saturated(vec a, vec b) { return X86(adds_epi16, raw(a), raw(b)); }
PRIMITIVE vec subtract_saturated(vec a, vec b) { return X86(subs_epi16, raw(a), raw(b)); }
#else
PRIMITIVE vec get_signed_byte(vec a) { return (a & 127) | (a >> 8 & 128); }
PRIMITIVE vec pack_bytes(vec a, vec b) { return get_signed_byte(a) | (vec)((unsigned_vec)get_signed_byte(b) << 8); }
PRIMITIVE vec unpack_first(vec a) { return a & 255; }
PRIMITIVE vec unpack_second(vec a) { return a >> 8; }
PRIMITIVE vec get_minimum(vec a, vec b) { EACH_LANE(a[i] < b[i] ? a[i] : b[i]); }
PRIMITIVE vec get_maximum(vec a, vec b) { EACH_LANE(a[i] > b[i] ? a[i] : b[i]); }
PRIMITIVE vec multiply_high(vec a, vec b) { EACH_LANE((uint32_t)(uint16_t)a[i] * (uint16_t)b[i] >> 16); }
#ifdef __ARM_NEON
PRIMITIVE vec add_saturated(vec a, vec b) { return (vec)vqaddq_s16((int16x8_t)a, (int16x8_t)b); }
PRIMITIVE vec subtract_saturated(vec a, vec b) { return (vec)vqsubq_s16((int16x8_t)a, (int16x8_t)b); }
#else
PRIMITIVE int16_t saturate(int a) { return a < INT16_MIN ? INT16_MIN : a > INT16_MAX ? INT16_MAX : a; }
PRIMITIVE vec add_saturated(vec a, vec b) { EACH_LANE(saturate(a[i] + b[i])); }
PRIMITIVE vec subtract_saturated(vec a, vec b) { EACH_LANE(saturate(a[i] - b[i])); }
#endif
#endif

#if LANES == 32
PRIMITIVE uint64_t get_lane_signs(vec a, vec b) {
    return _mm512_movepi16_mask(raw(a)) | (uint64_t)_mm512_movepi16_mask(raw(b)) << 32;
}
#elif LANES == 16
PRIMITIVE uint64_t get_lane_signs(vec a, vec b) {
    return get_byte_signs(X86(permute4x64_epi64, raw(pack_bytes(a, b)), 0xD8));
}
#elif defined(X86)
PRIMITIVE uint64_t get_lane_signs(vec a, vec b) { return get_byte_signs(pack_bytes(a, b)); }
#else
PRIMITIVE uint64_t get_lane_signs(vec a, vec b) {
    uint64_t signs = 0;
    for (int i = 0; i < LANES; i++) signs |= (a[i] < 0) << i | (b[i] < 0) << (LANES + i);
    return signs;
}
#endif
