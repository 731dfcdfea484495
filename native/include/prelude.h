/* setup.py includes this at the start of every module. */

#include "build_checks.h"

/* setup.py puts ISLANDS_COLD before each generated function that has no hot loop. GCC compiles
 * those several times faster at -Og than at -O3, with the same floating-point results. */
#if defined(__GNUC__) && !defined(__clang__) && !defined(__INTEL_COMPILER) && !defined(__NVCOMPILER)
#define ISLANDS_COLD __attribute__((optimize("Og")))
#else
#define ISLANDS_COLD
#endif
