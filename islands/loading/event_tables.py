"""The tables in which a run logs its events."""

from islands.archive.tables import BIRTHS_DTYPE, TABLE_DTYPES
from islands.loading.components import ExperimentComponents
from islands.model.events import TableDtypes


def get_stored_dtypes(components: ExperimentComponents) -> TableDtypes:
    """Return the row type of each table of the archive, including those that the scheme adds."""
    return {**TABLE_DTYPES, **components.scheme.table_dtypes}


def get_replay_dtypes(components: ExperimentComponents) -> TableDtypes:
    """Return the row types of a replay, which can also log every evaluation in `births`."""
    return {**get_stored_dtypes(components), "births": BIRTHS_DTYPE}
