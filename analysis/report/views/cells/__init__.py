"""The views of a multicellular champion."""

from islands.analysis.report.views.cells.base import CellsView
from islands.analysis.report.views.cells.grids import GridsView
from islands.analysis.report.views.cells.pattern import PatternView

__all__ = ["CellsView", "GridsView", "PatternView"]
