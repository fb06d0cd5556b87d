"""The self-contained HTML report."""

from base64 import b64encode
from pathlib import Path
from typing import NamedTuple

import jinja2
from matplotlib.figure import Figure

from jaxem.report.canvas import png_bytes


class Section(NamedTuple):
    """One figure of a report."""

    heading: str
    caption: str
    figure: Figure


class Report(NamedTuple):
    """Facts and figures. A notebook displays them."""

    title: str
    facts: dict[str, str]
    sections: list[Section]

    def html(self) -> str:
        """A page that needs no other file and no network. All text is escaped."""
        environment = jinja2.Environment(
            loader=jinja2.PackageLoader("jaxem.report", "."), autoescape=True
        )
        environment.filters["png_base64"] = lambda figure: b64encode(png_bytes(figure)).decode()
        return environment.get_template("page.html").render(self._asdict())

    def save(self, path: Path | str) -> None:
        """Write that page."""
        Path(path).write_text(self.html(), encoding="utf-8", errors="replace")

    def _repr_html_(self) -> str:
        return self.html()
