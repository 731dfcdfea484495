"""Selects the build of a kernel for the CPU's SIMD level: baseline, avx2 or avx512."""

import importlib
import os

from islands.errors import InputError

cdef extern from *:
    """
    #if defined(__x86_64__)
    #define HAS_AVX2 (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2"))
    #define HAS_AVX512 (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl"))
    #else
    #define HAS_AVX2 0
    #define HAS_AVX512 0
    #endif
    """
    bint HAS_AVX2
    bint HAS_AVX512


def list_available_levels():
    """Return the levels that this CPU supports, slowest first."""
    return ["baseline"] + ["avx2"] * bool(HAS_AVX2) + ["avx512"] * bool(HAS_AVX512)


def select_level():
    """Return the level that ISLANDS_SIMD names, or else the fastest. Raises InputError."""
    levels = list_available_levels()
    level = os.environ.get("ISLANDS_SIMD") or levels[len(levels) - 1]
    if level not in levels:
        raise InputError(f"ISLANDS_SIMD is {level!r}, but this CPU runs {', '.join(levels)}")
    return level


def load_kernel(kernel, level=None):
    """Import the build of `kernel`, such as "cells.kernel", for `level` or the selected one."""
    return importlib.import_module(f"islands._native.{kernel}_{level or select_level()}")
