"""What terminals and notebooks show of a driver: its progress, and then its result."""

from jaxem.display.bars import show_progress
from jaxem.display.cards import Tile, card_html, displayed, projection_tiles
from jaxem.display.progress import Progress, progress_between, silent

__all__ = [
    "Progress",
    "Tile",
    "card_html",
    "displayed",
    "progress_between",
    "projection_tiles",
    "show_progress",
    "silent",
]
