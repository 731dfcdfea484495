"""Writes a run's final population, and its champion's genes and development, as plain datasets.

docs/analysis.md documents the datasets.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from islands.analysis.export.output import replace_output
from islands.analysis.run import Run
from islands.archive.datasets import create_dataset_file
from islands.genomes.cells import CellsKind
from islands.genomes.cells.layout import Genome
from islands.genomes.cells.syntax import format_instruction
from islands.genomes.cells.text import format_gene
from islands.problems.cellular import CellsProblem


def save_arrays(run: Run, path: Path) -> None:
    """Write the datasets that the run's kind and problem have. Raises InputError."""
    genome, kind, problem = run.genome, run.components.kind, run.components.problem
    with replace_output(path) as temporary_path, create_dataset_file(temporary_path) as file:
        _write_columns(file, "population", _build_population_columns(run))
        file["champion/text"] = kind.format_genome(genome)
        if isinstance(kind, CellsKind):
            for group, columns in _build_gene_tables(kind.unpack_as_printed(genome)).items():
                _write_columns(file, f"champion/{group}", columns)
        if isinstance(problem, CellsProblem):
            _write_development(file.create_group("development"), problem, genome)


def _write_columns(file: Any, group: str, columns: Mapping[str, list[Any]]) -> None:
    for name, values in columns.items():
        file[f"{group}/{name}"] = values or np.empty(0, np.int64)


def _build_population_columns(run: Run) -> dict[str, list[Any]]:
    kind, problem = run.components.kind, run.components.problem
    rows = list(run.read_checkpoint().iter_population())
    return {
        "island": [island for island, _ in rows],
        "id": [individual.id for _, individual in rows],
        "score": [
            problem.to_user_score(getattr(individual, problem.logged_fitness))
            for _, individual in rows
        ],
        "text": [kind.format_genome(individual.genome) for _, individual in rows],
    }


def _build_gene_tables(genome: Genome) -> dict[str, dict[str, list[Any]]]:
    genes = genome.genes
    conditions = [(index, item) for index, gene in enumerate(genes) for item in gene.conditions]
    instructions = [(index, item) for index, gene in enumerate(genes) for item in gene.code]
    return {
        "genes": {
            "id": [gene.id for gene in genes],
            "parent": [gene.ancestors[0] if gene.ancestors else 0 for gene in genes],
            "origin": [gene.origin for gene in genes],
            "copies": [gene.copy_count for gene in genes],
            "message": [gene.message if gene.amount else -1 for gene in genes],
            "amount": [gene.amount for gene in genes],
            "text": [format_gene(gene) for gene in genes],
        },
        "conditions": {
            "gene": [index for index, _ in conditions],
            "message": [condition.message for _, condition in conditions],
            "inhibits": [int(condition.inhibits) for _, condition in conditions],
            "threshold": [condition.threshold for _, condition in conditions],
        },
        "instructions": {
            "gene": [index for index, _ in instructions],
            "text": [format_instruction(instruction) for _, instruction in instructions],
        },
    }


def _write_development(group: Any, problem: CellsProblem[Any], genome: bytes) -> None:
    """Write one step at a time, since all steps of a large grid may not fit in memory."""
    kind = problem.kind
    organism = problem.create_organism(kind.unpack_as_printed(genome).to_bytes())
    group["palette"] = np.array(problem.palette, np.uint8)
    group["target"] = problem.render_target().sites
    for step in range(problem.steps + 1):
        organism.step(step > 0)
        for name in ("cells", "fields", "registers"):
            if (values := getattr(organism, name)).size:
                shape, chunks = (problem.steps + 1, *values.shape), (1, *values.shape)
                options = {"chunks": chunks, "compression": "gzip", "compression_opts": 1}
                group.require_dataset(name, shape, values.dtype, **options)[step] = values
