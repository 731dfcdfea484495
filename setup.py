"""Builds every Cython module under native/. All other configuration is in pyproject.toml."""

import os
import platform
import re
import shlex
import shutil
import sysconfig
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

NATIVE_DIRECTORY = Path("islands/_native")
PRELUDE_HEADER = NATIVE_DIRECTORY / "include/prelude.h"
# Cython generates this module. It holds the support code that each module would otherwise repeat.
SHARED_MODULE = "islands._native._shared"
# The symbolic links in the package, and the top-level directories that they point to.
LINKS = {
    NATIVE_DIRECTORY: "native",
    Path("islands/analysis"): "analysis",
    Path("islands/jobs"): "jobs",
}
IS_CHECKED = os.environ.get("ISLANDS_CHECKED") == "1"
IS_X86 = platform.machine() in ("x86_64", "AMD64")
PROCESS_COUNT = min(os.cpu_count() or 1, 8)
CYTHON_DIRECTIVES = {
    "language_level": 3,
    "boundscheck": IS_CHECKED,
    "initializedcheck": IS_CHECKED,
    "wraparound": False,
    "cdivision": True,
    "auto_pickle": False,
}

# A run must replay bit for bit on another CPU. Intel's icx uses fast math by default, and in clang
# -fno-fast-math resets the contraction mode, so it comes first.
COMPILER_FLAGS = ["-O3", "-fno-fast-math", "-ffp-contract=off", "-fno-math-errno"]
COMPILER_FLAGS += ["-g" if IS_CHECKED else "-g0", "-include", str(PRELUDE_HEADER)]
COMPILER_FLAGS += ["-march=x86-64"] if IS_X86 else []
# A module named *_avx2 or *_avx512 is built for that level, and selected by core/levels.pyx.
AVX2_FLAGS = ["-mavx2", "-mbmi", "-mbmi2", "-mpopcnt"]
LEVEL_FLAGS = {"avx2": AVX2_FLAGS, "avx512": [*AVX2_FLAGS, "-mavx512f", "-mavx512bw", "-mavx512vl"]}
LEVELS = ["baseline", *LEVEL_FLAGS]

# Options from CC, CFLAGS, LDFLAGS or Python's own build that change arithmetic or the instruction
# set. Later options cannot undo them all: linking with fast math makes the whole process flush
# subnormal numbers to zero, and -march does not override -mavx2.
FLOATING_POINT_OPTION = re.compile(
    r"""-Ofast | -fast | -ftz | -fp-(model|speculation).* | -ffp-.* | -fimf-.* | -no-prec-.*
    | -f(fast-math | unsafe-math-optimizations | associative-math | reciprocal-math | approx-func
        | finite-math-only | no-signed-zeros | no-honor-.* | single-precision-constant
        | denormal-fp-math=.*)""",
    re.VERBOSE,
)
# On x86, nearly every -m option selects instructions or floating-point behaviour.
INSTRUCTION_SET_OPTION = re.compile(
    r"-m(?!64$|tune=|cmodel=|tls-|macos|llvm$|no-omit-|shstk$).*|-a?x[A-Z].*|-xhost"
    if IS_X86
    else r"-m(arch|cpu)=.*"
)
# Matches the start of each generated C function that has no hot loop. These are most of the code.
# They exclude cdef and inline functions, and the bodies of def functions other than constructors.
COLD_FUNCTION = re.compile(
    r"""^(?=static\ (?!CYTHON_INLINE) [\w *]*? \b(
        __Pyx_\w+                               # Cython's out-of-line helpers
        | __pyx_(pymod|tp|getprop|setprop)_\w+  # module initialisation, type slots and attributes
        | __pyx_(array|memoryview)\w*           # the Python types behind typed memoryviews
        | __pyx_pw_\w+                          # argument parsing
        | __pyx_pf_\w+__c?init__                # constructors
    )\((?!\*))""",
    re.VERBOSE | re.MULTILINE,
)


class BuildExactExtensions(build_ext):
    """Compiles without the inherited options that would change results or exclude older CPUs."""

    def build_extensions(self) -> None:
        generate_c_sources(self.extensions)
        # The largest come first, so that the parallel compilers finish at about the same time.
        self.extensions.sort(key=lambda extension: -Path(extension.sources[0]).stat().st_size)
        for name in ("compiler_so", "linker_so"):
            command = getattr(self.compiler, name)
            self.compiler.set_executable(name, remove_unsafe_options(command))
        super().build_extensions()


def generate_c_sources(extensions: list[Extension]) -> None:
    """Run Cython, and update `extensions` to compile its output."""
    extension_by_name = {extension.name: extension for extension in extensions}
    for generated in cythonize(
        extensions,
        nthreads=PROCESS_COUNT,
        build_dir="build/checked" if IS_CHECKED else "build/cython",
        compiler_directives=CYTHON_DIRECTIVES,
        shared_utility_qualified_name=SHARED_MODULE,
    ):
        # The original objects have attributes that setuptools has added and still needs.
        vars(extension_by_name[generated.name]).update(vars(generated))
        mark_cold_functions(Path(generated.sources[0]))


def mark_cold_functions(path: Path) -> None:
    """Prefix each `COLD_FUNCTION` in the C file `path` with the macro of prelude.h."""
    code, match_count = COLD_FUNCTION.subn("ISLANDS_COLD ", path.read_text(encoding="utf-8"))
    # A file from an earlier build has no match left, and keeps its modification time.
    if match_count:
        path.write_text(code, encoding="utf-8")


def remove_unsafe_options(command: list[str]) -> list[str]:
    """Return `command` without its floating-point and instruction set options."""
    # Intel's compilers also take "-fp-model fast" as two arguments.
    arguments = shlex.split(
        re.sub(r"(?<= )(-fp-(model|speculation)) ", r"\1=", shlex.join(command))
    )
    return [
        argument
        for argument in arguments
        if not any(
            pattern.fullmatch(argument)
            for pattern in (FLOATING_POINT_OPTION, INSTRUCTION_SET_OPTION)
        )
    ]


def restore_links() -> None:
    """Recreate the links that a zip file or a checkout turned into text files, or dropped."""
    for link, directory in LINKS.items():
        # An sdist has real directories in the package, and none at the top level.
        if not Path(directory).is_dir() or link.is_symlink():
            continue
        if link.is_file():
            link.unlink()
        try:
            link.symlink_to(Path("..", directory), target_is_directory=True)
        except OSError:
            # The file system has no links, or the directory is an earlier copy.
            shutil.copytree(directory, link, dirs_exist_ok=True)
    if missing := [directory for link, directory in LINKS.items() if not link.is_dir()]:
        raise SystemExit(f"This copy of Islands is incomplete: it has no {missing[0]}/ directory.")


def check_compiler() -> None:
    """Exit with installation advice if there is no C compiler."""
    compiler = shlex.split(os.environ.get("CC") or sysconfig.get_config_var("CC") or "cc")[0]
    if not shutil.which(compiler):
        raise SystemExit(
            f"Islands needs a C compiler, and {compiler} was not found. Install gcc or clang "
            "(apt install gcc, or module load gcc), or set CC to its path."
        )


def create_extension(name: str, sources: list[Path], level: str = "baseline") -> Extension:
    """Return the extension module `name`, which is compiled for the SIMD level `level`."""
    directories = [source.parent for source in sources]
    header_directories = [PRELUDE_HEADER.parent, *directories]
    macros: list[tuple[str, str | None]] = [("ISLANDS_CHECKED", None)] if IS_CHECKED else []
    return Extension(
        name,
        list(map(str, sources)),
        include_dirs=list(map(str, [*directories, NATIVE_DIRECTORY])),
        depends=[str(path) for directory in header_directories for path in directory.glob("*.h")],
        define_macros=[*macros, ("ISLANDS_SIMD_LEVEL", str(LEVELS.index(level)))],
        extra_compile_args=COMPILER_FLAGS + LEVEL_FLAGS.get(level, []),
    )


def find_extensions() -> list[Extension]:
    """Return the shared module, and each .pyx file whose SIMD level exists on this architecture."""
    extensions = [create_extension(SHARED_MODULE, [])]
    for source in sorted(NATIVE_DIRECTORY.rglob("*.pyx")):
        suffix = source.stem.rpartition("_")[2]
        level = suffix if suffix in LEVEL_FLAGS else "baseline"
        if IS_X86 or level == "baseline":
            name = ".".join(source.with_suffix("").parts)
            extensions.append(create_extension(name, [source], level))
    return extensions


# Cython's worker processes may import this file.
if __name__ == "__main__":
    check_compiler()
    restore_links()
    setup(
        ext_modules=find_extensions(),
        cmdclass={"build_ext": BuildExactExtensions},
        options={"build_ext": {"parallel": PROCESS_COUNT}},
    )
