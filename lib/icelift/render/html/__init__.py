"""A report as HTML that needs no other file. The template escapes everything, so names and values stay text."""

from __future__ import annotations

import base64
import hashlib
from functools import cache
from importlib.resources import files

from jinja2 import Environment, StrictUndefined, Template

from icelift.core.quoting import printable
from icelift.core.report import Report
from icelift.render.html.pages import page_of


def render(report: Report, *, whole_page: bool) -> str:
    """A notebook gets the same without the script, in a fragment."""
    script = _asset("sorting.js")
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return _template().render(
        page=page_of(report), whole_page=whole_page, style=_asset("style.css"), script=script, digest=digest
    )


@cache
def _template() -> Template:
    environment = Environment(
        autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=StrictUndefined, finalize=_shown
    )
    return environment.from_string(_asset("page.html"))


def _shown(value: object) -> object:
    """Markup is a subclass of text, and is ours."""
    return printable(value, keep="\n") if type(value) is str else value


def _asset(name: str) -> str:
    return files(__name__).joinpath(name).read_text(encoding="utf-8")
