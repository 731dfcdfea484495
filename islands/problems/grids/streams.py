"""Module templates that move the input along lines. modules.py explains the notation.

A cell has too few registers to hold a whole line. So the line's colours flow past it in c1, one
site in each step, and the cell keeps or counts those that it needs. r1 is the time.
"""

_FLOW = "c1[north] = north.c1[north]"
# All cells of a grid start at once, after two steps for each row and column, by when the arguments
# have settled. r1 is then the distance that the colours have moved. Its slots hold the distances to
# the edges, their sum (northeast), and the age (northwest).
_DELAYED_CLOCK = (
    "4: unless north.input is empty; r1[north] = north.r1[north] + 1 | "
    "1: r1[northeast] = r1[north] + 1; r1[northeast] += r1[east]; r1[northeast] += r1[south]; "
    "r1[northeast] += r1[west]; r1 = r1[northwest]; r1 -= r1[northeast]; r1 -= r1[northeast]; "
    "unless r1 > r1[northeast]; r1[northwest] += 1"
)
_DELAYED_START = "unless r1 >= 1; c1[north] = input; c0[north] = empty"

# By the role of a distance: code for other distances that follow from it, and their costs. They
# reflect in the middle between both ways, in a site or a boundary, or span both ways.
_DIFFERENCE = "r4[north] = r2[north]; r4[north] -= r2[south]"
_SUM = "r4[north] = r2[north] + {}; r4[north] += r2[south]"
_DOUBLE = "r4[north] = r2[north] - {}; r4[north] += r2[north]"
DERIVED_DISTANCES: dict[str, list[tuple[str, float]]] = {
    "edge": [(_DIFFERENCE, 1)],
    "run": [(_DIFFERENCE, 2.5), (_SUM.format(1), 3.5)],
    "nearest": [(_DOUBLE.format(0), 2.5), (_DOUBLE.format(1), 2.5)],
    "gap": [(_DIFFERENCE, 2.5), (_SUM.format(0), 2.5)],
    "extent": [
        (_DIFFERENCE, 1),
        ("r4[north] = -1; r4[north] -= r2[south]; r4[north] -= r2[south]", 2.5),
        (_SUM.format(1), 3),
    ],
}


def _create_immediate_stream(last_step: int) -> str:
    """r1 counts from 1 to `last_step`, and the colours have moved r1 - 1 sites."""
    return (
        f"1: unless r1 >= {last_step}; r1 += 1 | 8: {_FLOW}; unless r1 >= 2; c1[north] = input | 8:"
    )


# How many sites along a line have the cell's own colour, and the distance to the nearest.
OWN_COLOUR_COUNT = (
    f"{_create_immediate_stream(2)} if r1 >= 2; if c1[north] is input; r0[north] += 1"
)
OWN_COLOUR_DISTANCE = (
    f"{_create_immediate_stream(2)} if r1 >= 2; if r0[north] == 0; unless c1[north] is empty; "
    "r1[north] += 1; if c1[north] is input; r0[north] = r1[north]"
)


def create_shift_template(distance: int) -> str:
    """Return the template for the colour at a constant distance."""
    stream = _create_immediate_stream(distance + 2)
    return f"{stream} if r1 == {distance + 1}; c0[north] = c1[north]"


def create_gather_template(distance_code: str) -> str:
    """Return the template for the colour at the distance that the code leaves in r4[north].

    The result is empty where that distance is not positive.
    """
    return (
        f"{_DELAYED_CLOCK} | 8: {_FLOW}; {_DELAYED_START} | "
        f"8: if r1 >= 1; {distance_code}; if r1 == r4[north]; c0[north] = c1[north]"
    )


def create_scatter_template(distance: str, background: int) -> str:
    """Return the template for the colours after each has moved south by its own `distance`."""
    return (
        f"{_DELAYED_CLOCK} | 8: {_FLOW}; r4[north] = north.r4[north]; {_DELAYED_START}; "
        f"r4[north] = {distance} | 8: if r1 == r4[north]; unless c1[north] is empty; "
        f"unless c1[north] is {background}; c0[north] = c1[north]"
    )
