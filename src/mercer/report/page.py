"""A comparison as HTML: a page that stands alone, or a fragment for a notebook. No scripts."""

import base64
import io
from functools import cache
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

import mercer
from mercer.comparison.result import Comparison
from mercer.report import charts, wording
from mercer.report.text import printable, shortened

MOST_LISTED, MOST_PAIRS = 150, 9
THUMBNAIL = 144, 144


def as_page(result: Comparison) -> str:
    """A whole document, which loads nothing from anywhere."""
    return _templates().get_template("page.html").render(result=result)


def as_fragment(result: Comparison) -> str:
    """The report alone, with styles that touch nothing around it."""
    return _templates().get_template("report.html").render(result=result)


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader("mercer.report"),
        autoescape=True,
        finalize=_as_text,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals |= {"charts": charts, "wording": wording, "version": mercer.__version__}
    templates.globals |= {
        "shortened": shortened,
        "thumbnail": _thumbnail,
        "most_listed": MOST_LISTED,
        "most_pairs": MOST_PAIRS,
    }
    templates.filters |= {"shortened": shortened, "on_gauge": charts.on_gauge}
    return templates


def _as_text(value: object) -> object:
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _thumbnail(folder: str, name: str) -> str | None:
    """A small copy of an image as a data URL, if its folder is at hand and it can be read."""
    try:
        from mercer.features.images import decode_image

        # A name from a feature file must not lead out of the folder.
        if Path(name).anchor or ".." in Path(name).parts:
            return None
        image = decode_image(Path(folder, name).read_bytes(), name)
    except (ImportError, OSError, ValueError):
        return None
    image.thumbnail(THUMBNAIL)
    image.save(encoded := io.BytesIO(), "JPEG", quality=75)
    return f"data:image/jpeg;base64,{base64.b64encode(encoded.getvalue()).decode()}"
