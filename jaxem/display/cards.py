"""A result at a glance: its facts in a terminal, and a few pictures too in a notebook."""

from base64 import b64encode
from collections.abc import Callable, Iterable
from html import escape
from io import BytesIO
from typing import Any, NamedTuple, TypeVar

import numpy as np
from jaxtyping import Float, Real

Kind = TypeVar("Kind", bound=type)

_LEFT = 'style="text-align: left; vertical-align: top; padding-right: 1em"'


class Tile(NamedTuple):
    """One picture of a card."""

    caption: str
    image: Real[np.ndarray, "rows columns *colour"]
    """Grey values on any scale, or bytes of red, green and blue. The first row is at the bottom."""
    width_px: int = 110


def projection_tiles(volume: Float[np.ndarray, "z y x"], name: str = "Map") -> list[Tile]:
    """A map's sums along its three axes."""
    return [Tile(f"{name}, along {axis}", volume.sum(n), 180) for n, axis in enumerate("zyx")]


def _tile_html(tile: Tile) -> str:
    from matplotlib.image import imsave  # Only notebooks pay for this import.

    png, caption = BytesIO(), escape(tile.caption)
    imsave(png, np.nan_to_num(tile.image), cmap="gray", origin="lower", format="png")
    return (
        f'<div style="width: {tile.width_px}px; max-width: 100%; font-size: 85%"><img '
        f'alt="{caption}" style="width: 100%" '
        f'src="data:image/png;base64,{b64encode(png.getvalue()).decode()}"><br>{caption}</div>'
    )


def card_html(title: str, facts: dict[str, str], tiles: Iterable[Tile]) -> str:
    """A table of facts above the pictures. All text is escaped."""
    rows = (
        f"<tr><th {_LEFT}>{escape(name)}</th><td {_LEFT}>{escape(fact)}</td></tr>"
        for name, fact in facts.items()
    )
    return (
        f'<b>{escape(title)}</b><table>{"".join(rows)}</table><div style="display: flex; '
        f'flex-wrap: wrap; gap: 6px">{"".join(map(_tile_html, tiles))}</div>'
    )


def displayed(kind: Kind) -> Kind:
    """Let a class with the methods `facts` and `tiles` display itself."""
    title = kind.__name__

    def text(result: Any) -> str:
        return "\n  ".join([title, *(f"{name}: {fact}" for name, fact in result.facts().items())])

    def html(result: Any) -> str:
        return card_html(title, result.facts(), result.tiles())

    # Named tuples can inherit no methods.
    methods: dict[str, Callable] = {"__repr__": text, "_repr_html_": html}
    for name, method in methods.items():
        setattr(kind, name, method)
    return kind
