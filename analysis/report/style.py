"""The Matplotlib style of all figures: sized for print, with a colour-blind-safe palette."""

import contextlib
from collections.abc import Iterator
from typing import Any

import matplotlib as mpl
import numpy as np
from cycler import cycler
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import to_hex
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter
from numpy.typing import ArrayLike

# Okabe and Ito's palette.
BLUE, VERMILION, GREEN, ORANGE = "#0072b2", "#d55e00", "#009e73", "#e69f00"
PURPLE, SKY, YELLOW, BLACK = "#cc79a7", "#56b4e9", "#f0e442", "#1d2329"
COLOURS = (BLUE, VERMILION, GREEN, ORANGE, PURPLE, SKY, BLACK, YELLOW)
GREY, LIGHT_GREY = "#7a838c", "#d5d9de"
# The sequential colormap. Its lightness is monotonic, so it also works in greyscale.
COLORMAP = "viridis"

# The text width of a two-column paper, in inches.
FIGURE_WIDTH = 7.0
# Scores whose maximum exceeds their minimum by this factor get a logarithmic scale.
MIN_LOG_SCALE_RATIO = 300
# The length in seconds and the symbol of each unit, in descending order.
TIME_UNITS = ((86400, "d"), (3600, "h"), (60, "min"), (1, "s"))

RC_PARAMS: dict[Any, Any] = {
    "font.size": 8,
    "axes.titlesize": 8,
    "axes.titlelocation": "left",
    "xtick.labelsize": 7,
    "ytick.labelsize": 7,
    "legend.fontsize": 7,
    "legend.frameon": False,
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "lines.linewidth": 1.2,
    "lines.markersize": 3.5,
    "grid.color": "#e8eaed",
    "image.cmap": COLORMAP,
    "image.interpolation": "none",
    "savefig.dpi": 300,
    # Dollar signs in user-supplied names must not be parsed as mathtext.
    "text.parse_math": False,
    # Embed TrueType fonts, because publishers reject Type 3 fonts.
    "pdf.fonttype": 42,
    "svg.hashsalt": "islands",
    **dict.fromkeys(("text.color", "axes.labelcolor", "axes.edgecolor"), BLACK),
    **dict.fromkeys(("xtick.color", "ytick.color"), BLACK),
    **dict.fromkeys(("axes.linewidth", "grid.linewidth"), 0.6),
    **dict.fromkeys(("xtick.major.width", "ytick.major.width"), 0.6),
    **dict.fromkeys(("xtick.minor.width", "ytick.minor.width"), 0.4),
}


@contextlib.contextmanager
def apply_style() -> Iterator[None]:
    """Apply `RC_PARAMS` within the block, ignoring the user's matplotlibrc."""
    with mpl.rc_context():
        mpl.rcdefaults()
        mpl.rcParams.update(RC_PARAMS)
        yield


def format_compact(value: float) -> str:
    """Format a number with three significant digits and an SI prefix: 1500000 as "1.5M"."""
    value = float(f"{value:.3g}")
    for factor, suffix in ((1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")):
        if factor <= abs(value) < 1e15:
            return f"{value / factor:.4g}{suffix}"
    return f"{value:.4g}"


def choose_time_unit(seconds: float) -> tuple[float, str]:
    """Return the largest entry of `TIME_UNITS` that fits into `seconds` three times."""
    return next((unit for unit in TIME_UNITS if seconds >= 3 * unit[0]), TIME_UNITS[-1])


def format_duration(seconds: float) -> str:
    """Format a duration in the unit that `choose_time_unit` returns: 300 as "5 min"."""
    unit_seconds, symbol = choose_time_unit(seconds)
    return f"{seconds / unit_seconds:.3g} {symbol}"


def set_compact_ticks(axis: Axis) -> None:
    """Label the ticks with `format_compact`. The scale of `axis` must already be set."""
    axis.set_major_formatter(FuncFormatter(lambda value, _: format_compact(value)))
    axis.set_minor_formatter(NullFormatter())
    if axis.get_scale() != "log":
        axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        return
    low, high = sorted(axis.get_view_interval())
    axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 100 * low else (1,), numticks=8))
    axis.set_minor_locator(LogLocator(subs=range(2, 10) if high < 1e4 * low else (1,), numticks=30))


def set_integer_ticks(axis: Axis) -> None:
    """Restrict the ticks of `axis` to integers."""
    axis.set_major_locator(MaxNLocator(8, integer=True, min_n_ticks=1))


def fit_score_axis(axes: Axes, required: ArrayLike, optional: ArrayLike = ()) -> None:
    """Set the scale and the limits of the y axis. Non-finite scores are ignored.

    Args:
        axes: The axes to configure.
        required: Scores that must be visible.
        optional: Scores that may extend each limit by up to twice the range of `required`.
    """
    required, optional = (
        np.asarray(scores, float)[np.isfinite(scores)] for scores in (required, optional)
    )
    if not len(required):
        return
    if required.min() > 0 and required.max() > MIN_LOG_SCALE_RATIO * required.min():
        axes.set_yscale("log")
        set_compact_ticks(axes.yaxis)
    axes.grid(axis="y")
    scale = axes.yaxis.get_transform()
    low, high = scale.transform([required.min(), required.max()])
    if high > low:
        extension = 2 * (high - low)
        values = np.clip([low, high, *scale.transform(optional)], low - extension, high + extension)
        margin = 0.04 * np.ptp(values)
        axes.set_ylim(*scale.inverted().transform([values.min() - margin, values.max() + margin]))


def sample_sequential_colours(count: int) -> list[str]:
    """Return `count` evenly spaced colours of `COLORMAP`, as hex strings."""
    return [to_hex(rgba) for rgba in mpl.colormaps[COLORMAP](np.linspace(0, 1, count))]


def choose_category_colours(count: int) -> list[str]:
    """Return `count` distinct colours: from `COLOURS` if it has enough, else from `COLORMAP`."""
    return list(COLOURS[:count]) if count <= len(COLOURS) else sample_sequential_colours(count)
