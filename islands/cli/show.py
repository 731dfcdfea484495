"""`islands show`: prints a genome, or lists the individuals or genes of a run."""

import contextlib
import math
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable

from islands.archive.checkpoints import (
    is_outdated,
    read_best_genome,
    read_champion_genomes,
    read_checkpoint,
)
from islands.archive.metadata import BestSummary
from islands.archive.reader import Archive, open_latest
from islands.cli.options import add_run_argument, add_trust_code_option
from islands.errors import InputError
from islands.individual import Individual
from islands.loading.components import ExperimentComponents
from islands.loading.stored import load_components
from islands.model.checkpoint import Checkpoint
from islands.model.ooopse import Ooopse

MAX_GENES_SHOWN = 50


def add_arguments(parser: ArgumentParser) -> None:
    add_run_argument(parser)
    add = parser.add_mutually_exclusive_group().add_argument
    add("--id", type=int, metavar="N", help="a living individual, a parent or a past champion")
    add("--population", action="store_true", help="list the living individuals")
    add("--parents", action="store_true", help="list the parent table")
    add("--genes", action="store_true", help="print the fittest genes")
    add_trust_code_option(parser)


def execute_command(arguments: Namespace) -> None:
    if arguments.population or arguments.parents or arguments.genes:
        _print_listing(arguments)
    else:
        with Archive(arguments.run) as archive:
            _print_genome(archive, arguments.id, arguments.trust_code)


def _print_listing(arguments: Namespace) -> None:
    with open_latest(arguments.run) as archive:
        components = load_components(archive, trust_code=arguments.trust_code)
        checkpoint = read_checkpoint(archive, kind=components.kind)
        ooopse = Ooopse(components, archive.metadata.seed, checkpoint.ooopse)
    if arguments.genes:
        _print_genes(components, checkpoint, ooopse)
    elif arguments.parents:
        parents = components.scheme.get_parent_table(ooopse.ranking)
        _print_individuals(components, ((parent.island, parent.individual) for parent in parents))
    else:
        _print_individuals(components, checkpoint.iter_population())


def _print_genome(archive: Archive, individual_id: int | None, trust_code: bool) -> None:
    """Print the genome of `individual_id`, or of the best individual if that is None."""
    best = archive.get_status().best
    if best and individual_id in (None, best.id):
        phase_index, text = -1, _format_best_genome(archive, best, trust_code)
    elif individual_id is None:
        raise InputError(f"no evaluation in {archive.path} has succeeded yet")
    else:
        phase_index, text = _find_genome_text(archive, individual_id, trust_code)
    if archive.metadata.phases[phase_index].experiment["problem"]["name"] == "regression":
        print(_describe_formula(load_components(archive, phase_index, trust_code), text))
    print(text.rstrip())


def _format_best_genome(archive: Archive, best: BestSummary, trust_code: bool) -> str:
    """Return the stored text, unless it is in the syntax of an earlier version of the kind."""
    kind = load_components(archive, trust_code=trust_code).kind
    if is_outdated(archive, archive.last_checkpoint, kind):
        return kind.format_genome(read_best_genome(archive, kind, best))
    return best.text


def _find_genome_text(archive: Archive, individual_id: int, trust_code: bool) -> tuple[int, str]:
    """Search the champions and then the checkpoints. Return the phase index and the text."""
    get_phase_index, champions = archive.metadata.get_phase_index, archive.read_table("champions")
    for row_index in (champions["id"] == individual_id).nonzero()[0]:
        phase_index = get_phase_index(champions["checkpoint"][row_index])
        kind = load_components(archive, phase_index, trust_code).kind
        return phase_index, kind.format_genome(read_champion_genomes(archive, kind)[row_index])
    for number in reversed(archive.list_checkpoints()):
        phase_index = get_phase_index(number)
        kind = load_components(archive, phase_index, trust_code).kind
        if individual := read_checkpoint(archive, number, kind=kind).find_individual(individual_id):
            return phase_index, kind.format_genome(individual.genome)
    raise InputError(
        f"{archive.path} keeps no individual {individual_id}. List the living with --population."
    )


def _describe_formula(components: ExperimentComponents, genome_text: str) -> str:
    """Return comment lines with the fitted formula, whose weights are not in the genome."""
    from islands.problems.regression import Regression

    lines = ["The genome follows. It holds no weights, so it is not the fitted formula."]
    if isinstance(components.problem, Regression):
        # An individual that is unsafe on the table's range has no formula.
        with contextlib.suppress(InputError):
            result = components.problem.load_result(components.kind.parse_genome(genome_text))
            lines = [*str(result.formula).splitlines(), *lines]
    return "\n".join(f"# {line}" for line in lines)


def _print_individuals(
    components: ExperimentComponents, individuals: Iterable[tuple[int, Individual]]
) -> None:
    """Print pairs of an island number and an individual, the best first."""
    problem = components.problem
    # There may be millions of rows, which is too many for `format_table`.
    print(f"{'id':>16} {'island':>6} score")
    for island, individual in sorted(individuals, key=lambda pair: pair[1].score, reverse=True):
        score = getattr(individual, problem.logged_fitness)
        score_text = f"{problem.to_user_score(score):.9g}" if score > -math.inf else "none"
        print(f"{individual.id:>16} {island:>6} {score_text}")


def _print_genes(components: ExperimentComponents, checkpoint: Checkpoint, ooopse: Ooopse) -> None:
    kind = components.kind
    if not kind.native.gene_size:
        raise InputError(f"{kind.name} genomes have no genes")
    gene_by_id: dict[int, bytes] = {}
    for entry in ooopse.ranking.iter_entries():
        gene_by_id |= kind.native.get_genes(entry.reported.individual.genome)
    for island in checkpoint.islands:
        gene_by_id |= island.offered_donors
    blocks = [
        f"# fitness {fitness:.6g}, hosts {carrier_count}\n"
        f"{kind.format_gene(gene_by_id[gene_id]).rstrip()}\n"
        for fitness, carrier_count, gene_id in ooopse.gene_pool.get_fittest(MAX_GENES_SHOWN)
        if gene_id in gene_by_id
    ]
    if blocks:
        print("\n".join(blocks))
    else:
        print("No gene has been reported yet.", file=sys.stderr)
