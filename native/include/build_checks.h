/* Every module includes this. setup.py defines ISLANDS_SIMD_LEVEL as 0 for the baseline,
 * 1 for AVX2 and 2 for AVX-512. It catches options that setup.py cannot remove, such as those that
 * a compiler wrapper appends. */

#if defined(__FAST_MATH__) || defined(__ASSOCIATIVE_MATH__) || defined(__RECIPROCAL_MATH__) || \
    defined(__NO_SIGNED_ZEROS__) || __FINITE_MATH_ONLY__ || __FLT_EVAL_METHOD__ == 2
#error "Islands needs exact IEEE 754 arithmetic, but the compiler forces fast math or x87 registers. Set CC to a plain gcc or clang."
#endif

#if (ISLANDS_SIMD_LEVEL < 1 && defined(__AVX__)) || (ISLANDS_SIMD_LEVEL < 2 && defined(__AVX512F__))
#error "The compiler forces an instruction set above this module's level, so it would crash on older CPUs. Set CC to a plain gcc or clang."
#endif
