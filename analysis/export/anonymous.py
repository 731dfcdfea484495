"""Builds the metadata and the input files of an archive that does not identify its author."""

import ast
import contextlib
import getpass
import os
import re
from dataclasses import replace as replace_fields
from pathlib import Path, PurePath

import msgspec
from msgspec.structs import replace

from islands.analysis.derived import formulas
from islands.analysis.export.redaction import build_portable_names, redact_phase, redact_settings
from islands.analysis.run import Run
from islands.archive.metadata import Phase, RunMetadata
from islands.config.experiment import BUILTIN_DIRECTORY, CODE_SUFFIXES, list_builtin_names
from islands.config.filenames import find_file_names, find_strings
from islands.config.files import read_if_exists
from islands.errors import InputError
from islands.loading.omitted import (
    FIT_KEY,
    PLACEHOLDER_HEADER,
    PLACEHOLDER_PREFIX,
    SUMMARY_KEY,
    ProblemSummary,
)
from islands.loading.stored import compute_sha256, load_components
from islands.problems.regression.result import FitResult
from islands.user_code.references import find_references
from islands.user_code.sources import find_bundle

HOME_PATTERN = rb"/(?:home|Users)/[\w.-]+"
# Shorter login names and hostnames would match too many unrelated words.
MIN_NAME_LENGTH = 3
# Enough to distinguish the inputs of two runs, but too few to identify a file.
CHECKSUM_HEX_DIGITS = 6


class AnonymousArchive:
    """The anonymised metadata and inputs of a run. Its tables and checkpoints need no change.

    Args:
        run: The run to anonymise.
        include_inputs: Whether to keep the user's code and data, instead of placeholders.

    Attributes:
        metadata: The run's metadata without directories, hostnames and dates.
        files: The content of each input, by SHA-256 digest.
        included: For each of the user's included inputs, the identifying strings that remain in it.
        omitted: The original names of the omitted inputs.
    """

    def __init__(self, run: Run, include_inputs: bool) -> None:
        self.files: dict[str, bytes] = {}
        self.included: dict[str, list[str]] = {}
        self.omitted: list[str] = []
        self._run = run
        self._new_names: dict[str, str] = {}
        self._directory_pattern = _build_directory_pattern(run.metadata)
        convert_phase = self._include_inputs if include_inputs else self._omit_inputs
        phases = [
            replace(convert_phase(index, phase), source=None, hostnames=[], start_time="")
            for index, phase in enumerate(run.metadata.phases)
        ]
        artifacts = redact_settings(
            run.metadata.artifacts, build_portable_names(run.metadata.phases[-1])
        )
        if self.omitted:
            summaries = {SUMMARY_KEY: self._summarize_problem(), **self._summarize_fit()}
            artifacts = msgspec.to_builtins(summaries, str_keys=True)
        name = run.metadata.name if run.metadata.name in list_builtin_names() else "anonymous"
        self.metadata = replace(run.metadata, name=name, phases=phases, artifacts=artifacts)

    def _add_file(self, data: bytes) -> str:
        digest = compute_sha256(data)
        self.files[digest] = data
        return digest

    def _include_inputs(self, index: int, phase: Phase) -> Phase:
        """Add a phase's inputs, with private directories masked in code."""
        names, digests = build_portable_names(phase), {}
        for name, digest in phase.files.items():
            data = self._run.archive.read_file(digest)
            if name.endswith(CODE_SUFFIXES):
                # The replacement has the same length, which keeps a pickle valid.
                data = self._directory_pattern.sub(_mask_directory, data)
            if not _is_builtin_file(name, data):
                private_names = self._find_private_names(os.fsencode(names[name]) + b" " + data)
                self.included[names[name]] = sorted(
                    {*private_names, *self.included.get(names[name], ())}
                )
            digests[name] = self._add_file(data)
        return redact_phase(replace(phase, files=digests), names)

    def _find_private_names(self, data: bytes) -> list[str]:
        """Return the hostnames, the login name and the first private directory in `data`."""
        phases = self._run.metadata.phases
        candidates = {name.partition(".")[0] for phase in phases for name in phase.hostnames}
        with contextlib.suppress(KeyError, OSError):
            candidates.add(getpass.getuser())
        matches = [
            name
            for name in candidates
            if len(name) >= MIN_NAME_LENGTH
            and re.search(rb"(?i)(?<![a-z])%b(?![a-z])" % re.escape(os.fsencode(name)), data)
        ]
        return [*matches, *map(os.fsdecode, self._directory_pattern.findall(data)[:1])]

    def _omit_inputs(self, index: int, phase: Phase) -> Phase:
        """Add a phase's built-in files and initial genomes, and placeholders for other inputs."""
        components = load_components(self._run.archive, index)
        experiment = replace_fields(components.experiment, trusted=False)
        initial_genomes = dict(
            zip(components.scheme.settings.founders, components.initial_genomes, strict=True)
        )
        digest = compute_sha256("".join(sorted(phase.files.values())).encode())
        checksum = digest[:CHECKSUM_HEX_DIGITS]
        placeholder = PLACEHOLDER_HEADER + f"# Checksum of all inputs: {checksum}\n".encode()
        names, contents = {}, {}
        for name in sorted(
            phase.files.keys() & find_file_names([phase.experiment, phase.user_config])
        ):
            data = experiment.files[name]
            if name in initial_genomes:
                names[name] = self._create_name(name, "founder-", ".txt")
                contents[names[name]] = components.kind.format_genome(
                    initial_genomes[name]
                ).encode()
            elif _is_builtin_file(name, data):
                contents[name] = data
            else:
                names[name] = self._create_placeholder_name(name)
                contents[names[name]] = placeholder
        for text in dict.fromkeys(find_strings([phase.experiment, phase.user_config])):
            for reference in find_references(text):
                if not reference.is_pickle and (bundle := find_bundle(experiment, reference)):
                    # A reference by module name is rewritten to use a file name.
                    name = self._create_placeholder_name(bundle.file)
                    names[text] = name + text.removeprefix(reference.location)
                    stub = _build_stub(experiment.files[bundle.file], reference.attribute)
                    contents[name] = contents.get(name, placeholder) + stub
        omitted = phase.files.keys() - initial_genomes.keys() - contents.keys()
        self.omitted = sorted({*self.omitted, *omitted})
        if omitted and not any(name.startswith(PLACEHOLDER_PREFIX) for name in contents):
            contents[self._create_placeholder_name(min(omitted))] = placeholder
        return replace(
            redact_phase(phase, names),
            files={name: self._add_file(data) for name, data in contents.items()},
        )

    def _create_placeholder_name(self, name: str) -> str:
        return self._create_name(name, PLACEHOLDER_PREFIX, ".py" * name.endswith(CODE_SUFFIXES))

    def _create_name(self, name: str, prefix: str, suffix: str) -> str:
        """Return a numbered name, which is the same for `name` in every phase."""
        return self._new_names.setdefault(name, f"{prefix}{len(self._new_names) + 1}{suffix}")

    def _summarize_fit(self) -> dict[str, FitResult]:
        """Return a regression's formulas, without the rows and the notes that quote its table."""
        try:
            result = formulas.load_result(self._run)
        except InputError:
            return {}
        return {FIT_KEY: replace(result, notes=[], training_sample=[], test_sample=[])}

    def _summarize_problem(self) -> ProblemSummary:
        problem, fields = self._run.components.problem, {}
        with contextlib.suppress(InputError):
            fields = problem.get_summary_fields(self._run.genome)
        file_names = [PurePath(name).name for name in self.omitted]
        return ProblemSummary(
            maximize=problem.maximize,
            objective_signs=problem.objective_signs,
            work_unit=problem.work_unit,
            logged_fitness=problem.logged_fitness,
            summary_fields={
                key: text
                for key, text in fields.items()
                if not any(name in text for name in file_names)
            },
        )


def _is_builtin_file(name: str, data: bytes) -> bool:
    """Return whether an input is distributed with Islands."""
    return PurePath(name).name == name and read_if_exists(BUILTIN_DIRECTORY / name) == data


def _mask_directory(match: re.Match[bytes]) -> bytes:
    return re.sub(rb"[^/]", b"x", match[0])


def _build_stub(source: bytes, function_name: str) -> bytes:
    """Return a definition with only the function's arity, which a tree's primitive needs."""
    with contextlib.suppress(SyntaxError, ValueError):
        for node in reversed(ast.parse(source).body):
            if isinstance(node, ast.FunctionDef) and node.name == function_name:
                arity = len(node.args.posonlyargs + node.args.args) - len(node.args.defaults)
                parameters = ", ".join(f"x{index}" for index in range(arity))
                return f"def {function_name}({parameters}): ...\n".encode()
    return b""


def _build_directory_pattern(metadata: RunMetadata) -> re.Pattern[bytes]:
    directories = {Path.home()}
    for phase in metadata.phases:
        directories |= {
            Path(phase.directory),
            *(Path(phase.directory, name).parent for name in phase.files),
        }
    # A top-level directory such as /tmp identifies nobody.
    private = (path for path in directories if path.is_absolute() and len(path.parts) > 2)
    # Alternatives are tried in order, so a directory must precede its parents.
    texts = sorted(map(os.fsencode, private), key=len, reverse=True)
    return re.compile(b"|".join([*map(re.escape, texts), HOME_PATTERN]))
