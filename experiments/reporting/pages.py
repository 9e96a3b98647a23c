"""Self-contained HTML pages."""

import io
import re
import shlex
from base64 import b64encode
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image

from datamodules.io.storage import write_text_atomic
from experiments.reporting.summary_text import format_interval

MAX_FIGURE_WIDTH = 1300
SUMMARY_PATTERN = re.compile(r"<header>.*?</header>", re.S)


def write_html(file: Path, template: str, **values: Any) -> None:
    write_text_atomic(file, _render_template(template, values))


def replace_summary(file: Path, **values: Any) -> None:
    """Render the top of a run's report again. The rest needs the images, and stays."""
    summary = _render_template("summary.html", values)
    page = file.read_text("utf-8", "surrogateescape")
    write_text_atomic(file, SUMMARY_PATTERN.sub(lambda _: summary, page, count=1))


def _render_template(template: str, values: dict[str, Any]) -> str:
    loader = PackageLoader("experiments.reporting")
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined)
    environment.trim_blocks = environment.lstrip_blocks = True
    environment.filters |= {"percent": "{:.1%}".format, "grouped": "{:,}".format}
    environment.filters |= {"figure": _encode_figure, "interval": format_interval}
    environment.filters["quote"] = lambda path: shlex.quote(str(path))
    return environment.get_template(template).render(values)


def encode_data_uri(image: Image.Image) -> str:
    encoded = io.BytesIO()
    image.save(encoded, format="WEBP", quality=75, method=1)
    return f"data:image/webp;base64,{b64encode(encoded.getvalue()).decode()}"


def _encode_figure(file: Path) -> str:
    with Image.open(file) as opened:
        image = opened.convert("RGB")
    image.thumbnail((MAX_FIGURE_WIDTH, 10 * MAX_FIGURE_WIDTH))
    return encode_data_uri(image)
