"""Views, which present a run's champion in the report. Each built-in genome kind has its own."""

from islands.analysis.report.views.base import View
from islands.analysis.report.views.bits import BitsView
from islands.analysis.report.views.cells import CellsView, GridsView, PatternView
from islands.analysis.report.views.critter import CritterView
from islands.analysis.report.views.push import PushView
from islands.analysis.report.views.tree import TreeView
from islands.analysis.run import Run
from islands.problems.grids import Grids
from islands.problems.pattern import Pattern

VIEW_BY_KIND_NAME: dict[str, type[View]] = {
    "bits": BitsView,
    "cells": CellsView,
    "critter": CritterView,
    "push": PushView,
    "tree": TreeView,
}


def create_view(run: Run) -> View:
    """Return the view for the run's problem or genome kind, or else the generic `View`."""
    problem = run.components.problem
    if isinstance(problem, Pattern):
        return PatternView(run)
    if isinstance(problem, Grids) or (run.omits_inputs and problem.name == "grids"):
        return GridsView(run)
    return VIEW_BY_KIND_NAME.get(run.components.kind.name, View)(run)
