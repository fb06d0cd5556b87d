"""Figures that need no pyplot, and so no window and no global state."""

from io import BytesIO
from typing import Literal

from matplotlib.axes import Axes
from matplotlib.figure import Figure

WIDTH_IN = 9.5


def png_bytes(figure: Figure) -> bytes:
    buffer = BytesIO()
    figure.savefig(buffer, format="png", dpi=100, metadata={"Software": None})
    return buffer.getvalue()


class _Shown(Figure):
    """Notebooks draw a plain figure only once pyplot has been used."""

    _repr_png_ = png_bytes


def new_figure(
    height_in: float, layout: Literal["constrained", "compressed"] | None = "constrained"
) -> Figure:
    """A figure as wide as the report."""
    return _Shown((WIDTH_IN, height_in), layout=layout)


def legend_above(panel: Axes) -> None:
    """There it can hide no data."""
    panel.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=5, frameon=False)
