"""A document as HTML that needs no other file. The template escapes everything, so names and values stay text."""

from __future__ import annotations

import base64
import hashlib
from dataclasses import replace
from functools import cache
from importlib.resources import files

from jinja2 import Environment, StrictUndefined, Template

from icelift.core.quoting import printable
from icelift.core.report import Report
from icelift.render.document import Document, Section, Text
from icelift.render.layout import layout_of


def render(report: Report, *, whole_page: bool) -> str:
    return html_of(layout_of(report), whole_page=whole_page)


def html_of(document: Document, *, whole_page: bool) -> str:
    """A notebook gets the same without the script, in a fragment."""
    script = _asset("sorting.js")
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return _template().render(
        document=document,
        sections=_sections(document),
        whole_page=whole_page,
        style=_asset("style.css"),
        script=script,
        digest=digest,
    )


def _sections(document: Document) -> list[Section]:
    """Those that have something to show, in the page's order."""
    payload = Text((document.payload or "").splitlines(), is_code=True)
    sections = [
        Section([replace(document.result, title=""), payload]),
        *sorted(document.sections, key=lambda section: section.anchor is not None),
        Section([document.next_step] if document.next_step else []),
    ]
    filled = (replace(section, blocks=[block for block in section.blocks if block.rows]) for section in sections)
    return [section for section in filled if section.blocks]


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
