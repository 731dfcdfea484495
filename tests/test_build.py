"""Runs the real setup.py and C compiler on a source tree whose only module probes the build."""

import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import TIMEOUT_SECONDS

ROOT = Path(__file__).parents[1]
LINKS = {"_native": "native", "analysis": "analysis", "jobs": "jobs"}
PROBE = '''
cdef extern from *:
    """
    #if defined(__SSE3__) || defined(__BMI__) || defined(__LZCNT__)
    #define HAS_EXTENSIONS 1
    #else
    #define HAS_EXTENSIONS 0
    #endif
    """
    bint HAS_EXTENSIONS

def probe(double large, double nan, double tiny):
    return (large + 1) - large, nan != nan, tiny / 4 > 0, large * 0.1, HAS_EXTENSIONS
'''
FAST_MATH = "-Ofast -ffast-math -funsafe-math-optimizations -fsingle-precision-constant"
IS_X86 = platform.machine() == "x86_64"


@pytest.fixture(autouse=True)
def create_source_tree():
    """Create a tree whose links are text files, as after pip has unpacked a zip file."""
    Path("islands").mkdir()
    Path("islands/__init__.py").touch()
    for link, directory in LINKS.items():
        Path(directory).mkdir()
        Path(directory, "__init__.py").touch()
        Path("islands", link).write_text(f"../{directory}")
    Path("jobs/job.sh").touch()
    Path("native/probe.pyx").write_text(PROBE)
    for name in ("setup.py", "pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, name)
    shutil.copytree(ROOT / "native/include", "native/include")


def run_python(*arguments, cwd=None, **environment):
    return subprocess.run(
        [sys.executable, *arguments],
        cwd=cwd,
        env=os.environ | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=TIMEOUT_SECONDS,
    )


def test_inherited_options_change_neither_arithmetic_nor_instruction_set():
    machine_options = "-march=haswell -mavx512f -mlzcnt -mfpmath=387" if IS_X86 else ""
    build = run_python(
        *("setup.py", "build", "--build-lib", "output"),
        CFLAGS=f"{FAST_MATH} {machine_options} -fp-model fast=2",
        LDFLAGS=FAST_MATH,
    )
    assert build.returncode == 0, build.stdout
    script = "from islands._native.probe import probe; print(probe(1e17, float('nan'), 3e-308))"
    assert run_python("-c", script, cwd="output").stdout == "(0.0, True, True, 1e+16, False)\n"


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("-ffast-math", "needs exact IEEE 754"),
        pytest.param("-mavx2", "instruction set", marks=pytest.mark.skipif("not IS_X86")),
    ],
)
def test_option_forced_by_a_compiler_wrapper_fails_the_build(option, message):
    wrapper = Path("wrapper").absolute()
    wrapper.write_text(f'#!/bin/sh\nexec cc "$@" {option} -fsyntax-only\n')
    wrapper.chmod(0o755)
    build = run_python("setup.py", "build_ext", CC=str(wrapper))
    assert build.returncode != 0
    assert message in build.stdout


@pytest.mark.parametrize("supports_links", [True, False])
def test_tree_without_links_is_packaged_completely(supports_links):
    Path("islands/jobs").unlink()
    script = f"""
import pathlib, runpy
def raise_permission_error(*arguments, **options): raise PermissionError
if not {supports_links}: pathlib.Path.symlink_to = raise_permission_error
runpy.run_path("setup.py", run_name="__main__")
"""
    build = run_python("-c", script, "build_py", "--build-lib", "output")
    assert build.returncode == 0, build.stdout
    for name in ("_native/__init__.py", "analysis/__init__.py", "jobs/job.sh"):
        assert Path("output/islands", name).is_file()


def test_incomplete_tree_is_rejected():
    shutil.rmtree("analysis")
    build = run_python("setup.py", "build_py")
    assert build.returncode != 0
    assert "no analysis/ directory" in build.stdout
