"""Runs `python -m islands` in a fork of a process that has already imported the package.

The imports are most of a short command's time. Each command still has its own process, standard
streams and exit status, and it ends with the interpreter's normal shutdown.
"""

import atexit
import gc
import importlib
import json
import os
import runpy
import select
import subprocess
import sys
import tempfile
from pathlib import Path

STREAM_NAMES = ("stdout", "stderr")


class ForkServer:
    """A process that imports `module_names`, and then forks for one command at a time."""

    def __init__(self, module_names):
        # Without a buffer, `select` on the pipe shows whether a reply is pending.
        self._process = subprocess.Popen(
            [sys.executable, "-P", __file__, *module_names],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
        )
        atexit.register(self._process.communicate)

    def run_command(self, arguments, cwd, timeout, kill_process_tree):
        """Return the completed process. After `timeout`, pass its id to `kill_process_tree`."""
        with tempfile.TemporaryDirectory() as output_directory:
            request = [arguments, str(Path(cwd).absolute()), dict(os.environ), output_directory]
            self._process.stdin.write(json.dumps(request).encode() + b"\n")
            pid = int(self._process.stdout.readline())
            has_exited = False
            try:
                has_exited = bool(select.select([self._process.stdout], [], [], timeout)[0])
            finally:
                if not has_exited:
                    kill_process_tree(pid)
                status = int(self._process.stdout.readline())
            outputs = [Path(output_directory, name).read_text() for name in STREAM_NAMES]
        if not has_exited:
            raise subprocess.TimeoutExpired(arguments, timeout, *outputs)
        return subprocess.CompletedProcess(arguments, status, *outputs)


def serve_requests():
    """Reply to each request with a child's id and exit status. Return the request in the child."""
    while line := sys.stdin.readline():
        if not (pid := os.fork()):
            return json.loads(line)
        print(pid, flush=True)
        print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), flush=True)
    sys.exit()


def redirect_descriptor(descriptor, path, flags):
    source = os.open(path, flags)
    os.dup2(source, descriptor)
    os.close(source)


def execute_request(arguments, cwd, environment, output_directory):
    redirect_descriptor(0, os.devnull, os.O_RDONLY)
    for descriptor, name in enumerate(STREAM_NAMES, start=1):
        flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND
        redirect_descriptor(descriptor, Path(output_directory, name), flags)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(environment)
    sys.path.insert(0, str(Path.cwd()))
    sys.argv[1:] = arguments
    # Python reseeds its global generator in a child, but NumPy does not.
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed()
    runpy.run_module("islands", run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    for module_name in sys.argv[1:]:
        importlib.import_module(module_name)
    # A child's garbage collector would otherwise write to, and so copy, every page.
    gc.freeze()
    execute_request(*serve_requests())
