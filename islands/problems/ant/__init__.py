"""The artificial ant problem: a program runs repeatedly to steer an ant along a trail of food."""

import functools
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar

import numpy as np
from msgspec import Meta
from numpy.typing import NDArray

from islands._native.tree.ant import Action, AntEvaluator
from islands._native.tree.nodes import Op
from islands.config.experiment import BUILTIN_DIRECTORY, Experiment
from islands.config.settings import Settings
from islands.genomes.tree import Tree
from islands.genomes.tree.primitives import Primitive
from islands.picture import Picture
from islands.problems.ant.trail import parse_trail
from islands.problems.programs import ProgramProblem

DEFAULT_TRAIL_FILE = "santa-fe.txt"
# The states of a site in a picture. PALETTE has their colours, and 0 is the background.
FOOD, EATEN, VISITED, ANT = 1, 2, 3, 4
PALETTE = ((213, 94, 0), (0, 114, 178), (176, 205, 226), (29, 35, 41))


class AntSettings(Settings, frozen=True):
    """The `[problem]` section of `ant`."""

    trail: Annotated[
        str | None,
        Meta(description='A file with "#" for food and "S" for the start. Default: Santa Fe.'),
    ] = None
    moves: Annotated[
        int, Meta(ge=1, le=1_000_000, description="The limit on the ant's turns and steps.")
    ] = 600


class AntTree(Tree):
    """Program trees with the ant's sensor and actions."""

    problem_primitives: ClassVar = {
        "if-food-ahead": Primitive(Op.SENSOR, 2),
        **{action.name.lower(): Primitive(Op.ACTION, 0, action) for action in Action},
    }


class Ant(ProgramProblem[AntSettings]):
    """The score is the number of food pellets that the ant eats."""

    settings_type = AntSettings
    kind_type = AntTree

    def __init__(self, section: Mapping[str, Any], experiment: Experiment) -> None:
        super().__init__(section, experiment)
        name = self.settings.trail
        text = (
            experiment.read_text(name)
            if name
            else (BUILTIN_DIRECTORY / DEFAULT_TRAIL_FILE).read_text()
        )
        self.trail = parse_trail(text, name or DEFAULT_TRAIL_FILE)
        functions = [*AntTree.problem_primitives, "progn2", "progn3"]
        self.choose_kind(functions=functions, inputs=[], constants=[])

    @functools.cached_property
    def _transitions(self) -> tuple[NDArray[np.uint32], NDArray[np.uint32]]:
        return self.trail.build_transitions()

    def create_evaluator(self) -> AntEvaluator:
        kind = self.kind
        ops = {primitive.op for primitive in kind.primitives.values()}
        can_compile = ops <= {Op.SENSOR, Op.ACTION, Op.PROGN} and not kind.settings.constants
        return AntEvaluator(
            kind.settings,
            self.create_callables(),
            can_compile,
            *self._transitions,
            self.settings.moves,
            int(self.trail.food.sum()),
            self.needs_case_errors,
        )

    def compute_path(self, genome: bytes) -> NDArray[np.int64]:
        """Return the ant's row and column after each move, of shape (move count, 2).

        The path ends when the last pellet is eaten.
        """
        return self.trail.locate_poses(self.create_evaluator().record_poses(genome))

    def render_target(self) -> Picture:
        return self._render_path(np.empty((0, 2), np.int64))

    def render_genome(self, genome: bytes) -> Picture | None:
        return None if self.kind.user_functions else self._render_path(self.compute_path(genome))

    def _render_path(self, path: NDArray[np.int64]) -> Picture:
        sites = self.trail.food * np.uint8(FOOD)
        positions = np.vstack([self.trail.start, path])
        # A turn does not enter a site, and so eats nothing.
        entered = path[(path != positions[:-1]).any(axis=1)]
        sites[*entered.T] = np.where(self.trail.food[*entered.T], EATEN, VISITED)
        sites[*positions[-1]] = ANT
        return Picture(sites, PALETTE)
