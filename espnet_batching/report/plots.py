"""The report's four pictures."""

import io
from collections.abc import Callable, Sequence
from functools import partial

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PatchCollection
from matplotlib.colors import LinearSegmentedColormap, LogNorm
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.patches import Rectangle
from matplotlib.ticker import EngFormatter, MaxNLocator, PercentFormatter

from espnet_batching.planning.arrays import Array
from espnet_batching.planning.measures import Figures
from espnet_batching.report.comparison import Comparison

# These stay apart for colour-blind readers, and in grey print.
BEFORE, AFTER, GREY = "#d55e00", "#0072b2", "#555555"
_STYLE = {
    "text.parse_math": False,
    "font.size": 10,
    "axes.titlesize": 11,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}
_PANEL_INCHES = (5.6, 3.7)
_MOST_POINTS = 2000
# Lengths that span more than this factor get a logarithmic axis.
_WIDE = 100

Panel = Callable[[Axes], None]


def panels(comparison: Comparison, trade: Sequence[Figures]) -> dict[str, Panel]:
    """Each picture's title, and the function that draws it."""
    return {
        "Lengths, and the cells that budget fitted": partial(_lengths, comparison),
        "The cost of each step": partial(_steps, comparison),
        "Where the device's room goes": partial(_shares, comparison),
        "Fuller batches repeat more": partial(_trade, comparison, trade),
    }


def render(chosen: dict[str, Panel], file_format: str) -> bytes:
    """Draw panels, two to a row, and return the image file's contents."""
    columns = min(len(chosen), 2)
    rows = -(-len(chosen) // columns)
    with matplotlib.rc_context(_STYLE):  # type: ignore[arg-type]
        size = (_PANEL_INCHES[0] * columns, _PANEL_INCHES[1] * rows)
        figure = Figure(size, layout=ConstrainedLayoutEngine(hspace=0.07, wspace=0.04))
        for place, (title, draw) in enumerate(chosen.items(), 1):
            draw(figure.add_subplot(rows, columns, place, title=title))
        image = io.BytesIO()
        figure.savefig(image, format=file_format, dpi=140)
    return image.getvalue()


def _lengths(comparison: Comparison, axes: Axes) -> None:
    sampler = comparison.sampler
    planned = sampler.cells >= 0
    lengths = sampler.lengths[: len(sampler.table.streams), planned]
    cells = sampler.cells[planned]
    weight = lengths.std(axis=1) * sampler.table.widths.max(axis=1)
    shown = np.sort(np.argsort(-weight, kind="stable")[:2])
    edges, spans = [], []
    for stream, name in zip(shown, "xy", strict=False):
        bins, scale = _bins(lengths[stream])
        axes.set(**{f"{name}scale": scale})
        axis = getattr(axes, f"{name}axis")
        axis.set_label_text(f"length of {sampler.table.streams[stream]}")
        axis.set_major_formatter(EngFormatter(sep=""))
        edges.append(bins)
        spans.append(_spans(lengths[stream], cells))
    count = len(spans[0][0])

    if len(shown) == 1:
        counts = np.histogram(lengths, edges[0])[0]
        outline = axes.stairs(counts, edges[0], fill=True, fc="#a9cfe8")
        axes.set_ylabel("utterances")
        axes.yaxis.set_major_formatter(EngFormatter(sep=""))
        cuts = np.append(edges[0][0], np.unique(spans[0][1]))
        bands = list(zip(cuts[:-1:2], np.diff(cuts)[::2], strict=True))
        shaded = axes.broken_barh(bands, (0, int(counts.max())), fc=AFTER, lw=0)
        shaded.set_clip_path(outline)
        legend = f"{count:,} cells, dark and light in turn"
    else:
        counts = np.histogram2d(lengths[shown[0]], lengths[shown[1]], edges)[0]
        greys = LinearSegmentedColormap.from_list("", ["#d8d8d8", "#444444"])
        norm = LogNorm(1, max(counts.max(), 2))
        axes.pcolormesh(*edges, counts.T, cmap=greys, norm=norm, rasterized=True)
        axes.use_sticky_edges = False
        axes.margins(0.02)
        line = float(np.clip(8 / np.sqrt(count), 0.15, 0.9))
        (left, right), (low, high) = spans
        boxes = map(Rectangle, zip(left, low, strict=True), right - left, high - low)
        axes.add_collection(PatchCollection(list(boxes), fc="none", ec=AFTER, lw=line))
        legend = f"{count:,} cells, over the utterances in grey"
    axes.plot([], [], color=AFTER, label=legend)
    _legend_below(axes)


def _bins(lengths: Array) -> tuple[Array, str]:
    """Bin edges between whole numbers, so that short lengths show no stripes."""
    low, high = int(lengths.min()), int(lengths.max()) + 1
    wide = low > 0 and high > _WIDE * low and high > 20 * np.median(lengths)
    count = int(np.clip(len(lengths) ** 0.5, 40, 120))
    if wide:
        return np.unique(np.geomspace(low, high, count).round()) - 0.5, "log"
    width = -(-(high - low) // count)
    return np.arange(low, high + width, width) - 0.5, "linear"


def _spans(lengths: Array, cells: Array) -> tuple[Array, Array]:
    """The range of lengths in each cell."""
    low = np.full(cells.max() + 1, lengths.max())
    high = np.full(cells.max() + 1, -1, lengths.dtype)
    np.minimum.at(low, cells, lengths)
    np.maximum.at(high, cells, lengths)
    return low[high >= 0] - 0.5, high[high >= 0] + 0.5


def _steps(comparison: Comparison, axes: Axes) -> None:
    for score, colour in zip(comparison.scores, (BEFORE, AFTER), strict=True):
        costs = np.sort(score.step_costs)[::-1] / comparison.cap
        starts = np.unique(np.linspace(0, len(costs) - 1, _MOST_POINTS).astype(int))
        values, edges = costs[starts], np.append(starts, len(costs))
        label = f"{score.batch_type}: {len(costs):,} steps"
        axes.stairs(values, edges, color=colour, fill=True, alpha=0.08)
        axes.stairs(values, edges, color=colour, lw=1.6, label=label, zorder=3)
    axes.axhline(1, color=GREY, ls="--", lw=1, label="the cap")
    axes.set(xlabel="steps, costliest first", ylabel="padded cost / cap", ylim=0)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    _legend_below(axes)


def _shares(comparison: Comparison, axes: Axes) -> None:
    real = np.array([score.figures.useful for score in comparison.scores])
    filled = real / [1 - score.figures.padding for score in comparison.scores]
    parts = {
        "real (useful)": (real, "#00785a", "white"),
        "padded": (filled - real, "#f0c05a", "black"),
        "unused": (1 - filled, "#dddddd", "black"),
    }
    left = np.zeros(2)
    for label, (share, colour, ink) in parts.items():
        bars = axes.barh([0, 1], share, 0.55, left, color=colour, label=label)
        texts = [f"{value:.1%}" if value > 0.09 else "" for value in share]
        axes.bar_label(bars, texts, label_type="center", color=ink)
        left += share
    axes.set_yticks([0, 1], [score.batch_type for score in comparison.scores])
    axes.set(xlim=(0, 1), ylim=(1.6, -0.6), xlabel="share of steps × costliest batch")
    axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    _legend_below(axes)


def _trade(comparison: Comparison, trade: Sequence[Figures], axes: Axes) -> None:
    repeat, useful = [f.repeat for f in trade], [f.useful for f in trade]
    axes.plot(repeat, useful, ".-", color=AFTER, label="other max_repeat")
    for score, colour in zip(comparison.scores, (BEFORE, AFTER), strict=True):
        point = score.figures.repeat, score.figures.useful
        axes.plot(*point, "o", color=colour, ms=8, label=score.batch_type)
    axes.set(xlabel="batch-mates that repeat", ylabel="useful", xlim=(-0.02, 1.03))
    axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=1))
    # A close-up of equal values would make noise look like a slope.
    low, high = axes.get_ylim()
    axes.set_ylim(min(low, high - 0.02), min(high, 1.005))
    _legend_below(axes)


def _legend_below(axes: Axes) -> None:
    axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.2), ncols=3)
