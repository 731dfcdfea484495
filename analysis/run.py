"""`Run`, the Python interface to a stored run.

Every rank imports this module, so pandas, Matplotlib and the modules that use them are imported
on first use.
"""

import functools
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from msgspec.structs import replace

from islands.analysis.sampling import sample_indices
from islands.archive.checkpoints import read_best_genome, read_champion_genomes, read_checkpoint
from islands.archive.metadata import BestSummary, RunMetadata, Status
from islands.archive.reader import Archive, open_latest
from islands.config.arguments import convert_integer
from islands.errors import InputError
from islands.loading.components import ExperimentComponents
from islands.loading.omitted import list_omitted_inputs
from islands.loading.stand_ins import create_stand_ins
from islands.loading.stored import load_components
from islands.model.checkpoint import Checkpoint

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure
    from numpy.typing import ArrayLike, NDArray

    from islands.analysis.derived.gene_ancestry import GeneLineage
    from islands.analysis.derived.observation import Observation
    from islands.problems.regression.formula import Formula

DEFAULT_REPLAY_LIMIT_SECONDS = 60.0


class Champion(NamedTuple):
    """An individual that was the run's best when the run had made `evaluations` evaluations."""

    evaluations: int
    score: float
    genome: bytes


def _define_table(name: str, docstring: str) -> "functools.cached_property[pd.DataFrame]":
    def read_table(run: "Run") -> "pd.DataFrame":
        return run.read_table(name)

    read_table.__doc__ = docstring
    return functools.cached_property(read_table)


class Run:
    """A run as it was when it was opened. Tables are read on first access, and then cached.

    The champion is the run's best individual. Use `close` or a `with` block to release the archive.

    Args:
        path: A run's directory, or an archive file.
        trust_code: Whether Python code stored in the archive may be executed.
        fresh: Whether to request a checkpoint from a live run, and wait for it.

    Attributes:
        status: The run's state and counters.
        best: The champion's id, score and text, or None if no evaluation has succeeded.
        metadata: The run's name and seed, and the settings and inputs of each phase.
        omits_inputs: Whether this is an anonymous archive without the run's code and data.
        replay_limit_seconds: How much of the run `diversity` and `gene_ancestry` may replay, in
            seconds of variation and evaluation summed over all ranks.

    Raises:
        InputError: `path` is not a readable run.
    """

    def __init__(self, path: str | Path, trust_code: bool = False, fresh: bool = False) -> None:
        self.path = Path(path)
        self.replay_limit_seconds = DEFAULT_REPLAY_LIMIT_SECONDS
        self.archive = open_latest(self.path) if fresh else Archive(path)
        self.omits_inputs = bool(list_omitted_inputs(self.archive))
        self.trust_code = trust_code and not self.omits_inputs
        self.metadata: RunMetadata = self.archive.metadata
        self.status: Status = self.archive.get_status()
        if fresh:
            # Take the counters from the checkpoint, because the heartbeat is ahead of the tables.
            self.status = replace(
                self.metadata.status, state=self.status.state, reason=self.status.reason
            )
        self.best: BestSummary | None = self.status.best

    def __repr__(self) -> str:
        status, best = self.status, f", best {self.best.score:.6g}" if self.best else ""
        return f"<Run {self.path}: {status.state}, {status.evaluations:,} evaluations{best}>"

    def close(self) -> None:
        """Close the archive, and stop any fitness worker that was started."""
        if "components" in vars(self):
            self.components.problem.close()
        self.archive.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    # Stored tables.

    history = _define_table("history", "The run's progress at each report to the Ooopse.")
    epochs = _define_table("epochs", "Each island's progress at the start of each epoch.")
    migrations = _define_table("migrations", "Each donor, migrant and parent that arrived.")
    genes = _define_table("genes", "Periodic samples of the fittest genes.")
    champions = _define_table("champions", "Each new best individual of the run.")
    improvements = _define_table("improvements", "Each new best individual of an island.")
    operators = _define_table(
        "operators", "Operator applications (`tries`) and `wins` by interval."
    )
    traits = _define_table("traits", "Periodic samples of the frequencies of heritable traits.")
    ranks = _define_table("ranks", "Each rank's time use between consecutive checkpoints.")

    def read_table(self, name: str) -> "pd.DataFrame":
        """Return any table of the archive, including one that the scheme defines.

        Raises:
            InputError: The archive has no table called `name`.
        """
        import pandas as pd

        from islands.analysis.derived import dataframes

        return pd.concat(dataframes.read_frames(self, name), ignore_index=True)

    # Derived tables and figures.

    @functools.cached_property
    def phylogeny(self) -> "pd.DataFrame":
        """The improvements of all islands, ordered so that each follows its `ancestor`."""
        from islands.analysis.derived import ancestry

        return ancestry.build_phylogeny(self)

    @functools.cached_property
    def lineage(self) -> "pd.DataFrame":
        """The rows of `phylogeny` from the champion's oldest ancestor to the champion."""
        from islands.analysis.derived import ancestry

        return ancestry.trace_lineage(self)

    @functools.cached_property
    def gene_ancestry(self) -> "pd.DataFrame":
        """Each of the champion's genes at `depth` 0, followed by its ancestors. Needs a replay.

        `complete` is false for a gene whose earlier ancestors are beyond `replay_limit_seconds`.
        """
        from islands.analysis.derived import gene_ancestry

        return gene_ancestry.build_ancestry_table(self)

    @functools.cached_property
    def diversity(self) -> "pd.DataFrame":
        """The mean distance between phenotypes, within islands and between their best individuals.

        Raises:
            InputError: The run has neither a cell problem nor a bits genome.
        """
        from islands.analysis.derived import diversity

        return diversity.build_diversity_table(self)

    @functools.cached_property
    def front(self) -> "pd.DataFrame":
        """The Pareto front of a multi-objective run, or a fit's best formula of each size.

        Raises:
            InputError: The run has a single objective, and is not a fit.
        """
        from islands.analysis.derived import front

        return front.build_front_table(self)

    def births(
        self, first: int | str | None = None, until: int | str | None = None
    ) -> "pd.DataFrame":
        """Replay a window of the run, and return one row per evaluation.

        The window is extended to whole epochs.

        Args:
            first: The window's start, as an evaluation count or a time such as "90s".
            until: The window's end, in the same form. By default, the end of the run.

        Raises:
            InputError: The window is invalid, or the replay needs code that is not trusted.
            IslandsError: The replay differs from the log.
        """
        from islands.analysis.derived import births

        first = first if isinstance(first, str) else convert_integer(first, "first")
        until = until if isinstance(until, str) else convert_integer(until, "until")
        return births.build_births_table(self, first, until)

    def figure(self, name: str) -> "Figure":
        """Return one of the report's figures as a Matplotlib figure.

        Raises:
            InputError: The report has no figure called `name`.
        """
        from islands.analysis.report import page, run_report

        return page.find_plot(run_report.build_sections(self), str(name)).create_figure()

    # The champion.

    @property
    def genome(self) -> bytes:
        """The champion's genome. Raises InputError if there is no champion."""
        if not self.best:
            raise InputError(f"no evaluation in {self.path} has succeeded")
        return read_best_genome(self.archive, self.components.kind, self.best)

    @property
    def phenotype(self) -> Any:
        """The champion as it was evaluated: an organism, a fitted formula, a program or an array.

        The organism of a cell problem is on that problem's grid, before its first step.
        """
        problem = self.components.problem
        if self.metadata.phases[-1].experiment["problem"]["name"] == "regression":
            return self.formula()
        return getattr(problem, "create_organism", problem.kind.create_phenotype)(self.genome)

    def development(self, wounded: bool = False) -> Any:
        """Return the champion's `cells` and message `fields` at each step, as arrays.

        Args:
            wounded: Whether to apply a held-out wound during development.

        Raises:
            InputError: The run's problem is not a cell problem.
        """
        if not (develop := getattr(self.components.problem, "develop", None)):
            raise InputError(f"the problem of {self.path} grows no organism. See `phenotype`.")
        return develop(self.genome, wounded)

    def predict(self, grid: "ArrayLike") -> "NDArray[np.uint8]":
        """Return the champion's output for an input grid of the problem `grids`.

        Args:
            grid: Rows of integers from 0 to 9. The result has the same shape.

        Raises:
            InputError: The run has another problem, or the grid is malformed.
        """
        from islands.problems.grids.prediction import predict_grid

        if not self.predicts_grids:
            raise InputError(f"{self.path} is not a run of the problem `grids`. See `formula`.")
        problem = self.components.problem
        return predict_grid(problem.kind, self.genome, grid, problem.settings.steps)

    @property
    def predicts_grids(self) -> bool:
        """Whether the run's problem is `grids`."""
        return self.components.problem.name == "grids"

    def formula(self, size: int | None = None) -> "Formula":
        """Return a fit's recommended formula, or its best formula of at most `size` nodes.

        Raises:
            InputError: The run is not a fit, or all of its formulas exceed `size`.
        """
        from islands.analysis.derived import formulas

        return formulas.select_formula(self, convert_integer(size, "size"))

    def sample_champions(self, max_count: int) -> list[Champion]:
        """Return up to `max_count` evenly spaced champions since the last rescoring, in order."""
        rows = self.archive.read_table("champions")
        genomes = read_champion_genomes(self.archive, self.components.kind)
        indices = np.flatnonzero(rows["checkpoint"] >= find_last_rescoring(self.metadata))
        champions = [
            Champion(int(rows["evaluations"][index]), float(rows["score"][index]), genomes[index])
            for index in indices[sample_indices(len(indices), max_count)].tolist()
        ]
        # A run can end before an island has reported its best individual.
        if self.best and self.best.id not in rows["id"][-1:]:
            last = Champion(self.status.evaluations, self.best.score, self.genome)
            return [*champions[: max_count - 1], last]
        return champions

    # State that the exports and the report share.

    @functools.cached_property
    def components(self) -> ExperimentComponents:
        """The problem, genome kind and scheme of the last phase."""
        return self.load_components(-1)

    def load_components(self, phase_index: int) -> ExperimentComponents:
        """Return the problem, genome kind and scheme of a phase."""
        return load_components(self.archive, phase_index, self.trust_code)

    def read_checkpoint(self, number: int | None = None) -> Checkpoint:
        """Return a stored checkpoint, by default the last."""
        return read_checkpoint(self.archive, number, kind=self.components.kind)

    @functools.cached_property
    def observation(self) -> "Observation":
        """The population samples and gene parents that a replay recovers."""
        from islands.analysis.derived import observation

        return observation.observe_run(self)

    @functools.cached_property
    def gene_lineages(self) -> "list[GeneLineage]":
        """The lineage of each of the champion's genes, in genome order."""
        from islands.analysis.derived import gene_ancestry

        return gene_ancestry.trace_champion_genes(self)

    @property
    def has_gene_ancestry(self) -> bool:
        """Whether the champion has traceable genes. A user's variation gives genes new ids."""
        kind, scheme = self.components.kind, self.components.scheme
        return bool(self.best and kind.native.gene_size and not scheme.user_variation)

    def has_current_kind(self, phase_index: int) -> bool:
        """Return whether a phase's genomes have the same phenotypes in this release.

        That holds for this release's version of the kind, and for version 2 of `cells`.
        """
        kind = self.components.kind
        stored_version = self.metadata.phases[phase_index].component_versions["kind"]
        return stored_version == kind.version or (kind.name, stored_version) == ("cells", 2)

    @property
    def can_evaluate(self) -> bool:
        """Whether genomes can be evaluated without untrusted code or a missing plug-in."""
        if not self.components.problem.runs_user_code:
            return True
        phase, experiment = self.metadata.phases[-1], self.components.experiment
        return self.trust_code and not create_stand_ins(experiment, phase, self.trust_code)

    @property
    def can_replay(self) -> bool:
        """Whether this release can replay the run without executing untrusted code."""
        for index, phase in enumerate(self.metadata.phases):
            components = self.load_components(index)
            is_untrusted = components.runs_user_code and not self.trust_code
            if self.omits_inputs or is_untrusted or phase.component_versions != components.versions:
                return False
        return True


def find_last_rescoring(metadata: RunMetadata) -> int:
    """Return the checkpoint of the last rescoring, or 0. Earlier scores are not comparable."""
    return max((phase.first_checkpoint for phase in metadata.phases if phase.rescored), default=0)
