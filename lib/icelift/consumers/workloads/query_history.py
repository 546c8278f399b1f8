"""The query history of Trino and Athena, as their APIs, listeners and system tables give it."""

from __future__ import annotations

import csv
import io
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime, tzinfo
from functools import partial
from typing import Any

from dateutil import parser, tz

from icelift.consumers.usage import EngineName, Gap, Job, Session, Workload
from icelift.consumers.workloads.sql_scripts import Script
from icelift.core.results.impact import Unread

# Where each fact may stand, with the keys in lower case and without their separators.
_FIELDS = {
    "query": ("query", "metadata.query", "querytext", "querystring", "sql"),
    "prepared": ("preparedquery", "metadata.preparedquery"),
    "user": ("user", "context.user", "session.user", "sessionuser", "username", "workgroup"),
    "client": ("source", "context.source", "session.source"),
    "database": ("schema", "context.schema", "session.schema", "queryexecutioncontext.database", "database"),
    "zone": ("timezone", "context.timezone", "session.timezone"),
    "at": ("createtime", "created", "querystats.createtime", "status.submissiondatetime", "submissiondatetime"),
    "athena": ("queryexecutionid", "workgroup"),
}
_LISTS = ("queryexecutions", "queryexecution", "queries", "unprocessedqueryexecutionids")
_CONSTANTS = re.compile(r"(?<!\w)\d+(?!\w)")
_REGION = re.compile(r" ([A-Za-z]+/[\w/+-]+)$")
_TITLE_ROWS = 10
_MAX_FIELD = 2**30
_NAMED = 60


def read_history(text: str, path: str, engine: EngineName | None) -> Workload | None:
    """None if the text is no history. Queries that differ only in their numbers are one job."""
    latest: dict[tuple[Any, ...], tuple[str, int, dict[str, str]]] = {}
    gaps: list[Gap] = []
    for number, record in enumerate(_json_records(text) if text.lstrip()[:1] in "[{" else _csv_records(text), 1):
        facts = _facts(record) if isinstance(record, Mapping) else {}
        if not facts.get("query"):
            gaps.append(Gap(Unread(f"{path}, record {number}", "it is damaged, or has no query")))
            continue
        at = _instant(facts.pop("at", ""))
        shape = _CONSTANTS.sub(lambda found: "0" * len(found[0]), facts["query"])
        key = shape, *(item for item in facts.items() if item[0] not in ("query", "athena"))
        if key not in latest or latest[key][0] < at:
            latest[key] = at, number, facts
    jobs = []
    for at, number, facts in latest.values():
        kind = "athena" if "athena" in facts or engine == "athena" else "trino"
        session = Session(
            zone="UTC" if kind == "athena" else facts.get("zone"), insert_overwrites="overwrites" in facts
        )
        script = Script("athena" if kind == "athena" else "trino", session, facts.get("database", "").lower() or None)
        script.read(facts.get("prepared") or facts["query"], f"{path}, record {number}")
        gaps += script.gaps
        if script.statements:
            name = facts.get("client") or script.statements[0].text[:_NAMED]
            jobs.append(Job(name, script.engine, path, tuple(script.statements), facts.get("user"), at or None))
    return Workload(tuple(jobs), tuple(gaps)) if latest else None


def _json_records(text: str) -> Iterator[Any]:
    """One document, or one after another. None stands for a damaged one."""
    decoder, at = json.JSONDecoder(), 0
    while start := re.compile(r"\S").search(text, at):
        try:
            document, at = decoder.raw_decode(text, start.start())
        except (ValueError, RecursionError):
            document, at = None, text.find("\n{", start.start()) + 1 or len(text)
        yield from _unwrapped(document)


def _unwrapped(document: Any) -> Iterator[Any]:
    if isinstance(document, dict) and (inner := [value for key, value in document.items() if _key(key) in _LISTS]):
        document = inner
    if isinstance(document, list):
        for item in document:
            yield from _unwrapped(item)
    else:
        yield document


def _csv_records(text: str) -> Iterator[Mapping[str, str] | None]:
    csv.field_size_limit(_MAX_FIELD)
    lines = io.StringIO(text).readlines()
    for skipped, line in enumerate(lines[:_TITLE_ROWS]):
        heads = {mark: [_key(cell) for cell in next(csv.reader([line], delimiter=mark), [])] for mark in ",;\t|"}
        named = [mark for mark, head in heads.items() if set(head) & set(_FIELDS["query"])]
        if mark := max(named, key=lambda mark: len(heads[mark]), default=None):
            rows = csv.reader(lines[skipped + 1 :], delimiter=mark, skipinitialspace=True, strict=True)
            try:
                for row in rows:
                    if any(map(str.strip, row)) and [_key(cell) for cell in row] != heads[mark]:
                        is_split = any(map(str.strip, row[len(heads[mark]) :]))  # at a mark inside its query
                        yield None if is_split else dict(zip(heads[mark], row, strict=False))
            except csv.Error:
                yield None
            return


def _facts(record: Mapping[str, Any]) -> dict[str, str]:
    flat = dict(_flattened(record))
    facts = {fact: next((flat[key] for key in keys if flat.get(key)), "") for fact, keys in _FIELDS.items()}
    if any(
        "insertexistingpartitionsbehavior" in key + _key(v) and "overwrite" in _key(v)
        for key, v in flat.items()
        if "propert" in key
    ):
        facts["overwrites"] = "true"
    return {fact: value for fact, value in facts.items() if value}


def _flattened(record: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in record.items():
        if isinstance(value, Mapping):
            yield from _flattened(value, f"{prefix}{_key(key)}.")
        elif isinstance(value, str | int | float):
            yield prefix + _key(key), str(value).strip()


def _key(name: str) -> str:
    return re.sub(r"[\s_-]", "", name).lower()


def _instant(text: str) -> str:
    """Empty for a time that is not given, or whose day and month could be either way round."""
    with suppress(ValueError, OverflowError, OSError):
        if re.fullmatch(r"\d{10}(\.\d+)?|\d{13}", text):
            return datetime.fromtimestamp(int(text[:10]), UTC).isoformat()
        if re.search(r"\b\d{4}\b(?![.,]\d+$)", text):
            region = _REGION.search(text)

            def zone(name: str | None, offset: int | None) -> tzinfo | int:
                return (tz.gettz(region[1] if region else name or "UTC") or UTC) if offset is None else offset

            parse = partial(parser.parse, text[: region.start()] if region else text, tzinfos=zone)
            if text[:4].isdigit() or parse() == parse(dayfirst=True):
                return parse().astimezone(UTC).isoformat(timespec="seconds")
    return ""
