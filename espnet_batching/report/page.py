"""The report as one HTML file that loads nothing from elsewhere."""

import base64
from importlib import resources

import jinja2

from espnet_batching import __version__
from espnet_batching.report import plots, wording
from espnet_batching.report.comparison import Comparison


def render_page(comparison: Comparison, panels: dict[str, plots.Panel]) -> bytes:
    source = resources.files(__package__).joinpath("page.html").read_text("utf-8")
    template = jinja2.Template(
        source, autoescape=True, undefined=jinja2.StrictUndefined
    )
    images = {
        title: base64.b64encode(plots.render({title: draw}, "svg")).decode()
        for title, draw in panels.items()
    }
    page = template.render(
        comparison=comparison, images=images, wording=wording, version=__version__
    )
    return page.encode(errors="replace")
