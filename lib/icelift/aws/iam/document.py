"""Statements, and policy documents made of them."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from icelift.aws.arns import Arn
from icelift.storage.s3_paths import S3Path

Document = dict[str, Any]
_VERSION = "2012-10-17"
_MAX_CHARACTERS = 6144  # of a managed policy, without white space


@dataclass(frozen=True)
class Allow:
    """A statement of a policy."""

    sid: str
    actions: tuple[str, ...]
    resources: tuple[str, ...]
    condition: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)


class Account(NamedTuple):
    """An AWS account in one Region, which makes the ARNs of its resources."""

    partition: str
    region: str
    id: str

    @classmethod
    def of(cls, arn: Arn) -> Account:
        return cls(arn.partition, arn.region, arn.account)

    def arn(self, service: str, resource: str) -> str:
        return str(Arn(self.partition, service, self.region, self.id, resource))

    def glue(self, database: str, *tables: str) -> tuple[str, ...]:
        """Glue wants leave on the table and on all that is above it."""
        names = (
            "catalog",
            f"database/{literal(database)}",
            *(f"table/{literal(database)}/{literal(t)}" for t in tables),
        )
        return tuple(self.arn("glue", name) for name in names)

    def bucket(self, location: str) -> str:
        return f"arn:{self.partition}:s3:::{S3Path.of(location).bucket}"

    def objects(self, location: str, ending: str = "/*") -> str:
        return f"{self.bucket(location)}/{literal(S3Path.of(location).key.rstrip('/'))}{ending}".replace("//*", "/*")


def actions(service: str, names: str) -> tuple[str, ...]:
    return tuple(f"{service}:{name}" for name in names.split())


def literal(text: str) -> str:
    """A name as text, where IAM would see a wildcard or a variable."""
    return re.sub(r"[*?$]", r"${\g<0>}", text)


def trust_policy(service: str, condition: Mapping[str, Any] | None = None) -> Document:
    statement = {"Effect": "Allow", "Principal": {"Service": service}, "Action": "sts:AssumeRole"}
    return {"Version": _VERSION, "Statement": [statement | ({"Condition": dict(condition)} if condition else {})]}


def policies(name: str, allowed: Iterable[Allow]) -> dict[str, Document]:
    """Statements that differ only in their resources become one. What is too long for one policy goes on in another."""
    merged: dict[str, tuple[Allow, dict[str, None]]] = {}
    for one in allowed:
        key = json.dumps([one.sid, one.actions, one.condition], sort_keys=True)
        merged.setdefault(key, (one, {}))[1].update(dict.fromkeys(one.resources))
    parts: list[list[Document]] = [[]]
    for like, resources in merged.values():
        statement = None
        for resource in resources:
            if statement is None:
                parts[-1].append(statement := _statement(like))
            statement["Resource"].append(resource)
            if _length(parts[-1]) > _MAX_CHARACTERS:
                statement["Resource"].pop()
                parts[-1] = [kept for kept in parts[-1] if kept["Resource"]]
                parts.append([statement := _statement(like) | {"Resource": [resource]}])
    names = (name if number == 1 else f"{name}-{number}" for number in range(1, len(parts) + 1))
    return {name: _document(part) for name, part in zip(names, parts, strict=True) if part}


def _statement(like: Allow) -> Document:
    statement: Document = {"Sid": like.sid, "Effect": "Allow", "Action": sorted(like.actions), "Resource": []}
    return statement | (
        {"Condition": {key: dict(value) for key, value in like.condition.items()}} if like.condition else {}
    )


def _document(statements: list[Document]) -> Document:
    return {"Version": _VERSION, "Statement": list(_with_own_ids(statements))}


def _with_own_ids(statements: list[Document]) -> Iterator[Document]:
    seen: Counter[str] = Counter()
    for statement in statements:
        seen[sid := statement["Sid"]] += 1
        yield statement | {"Sid": sid if seen[sid] == 1 else f"{sid}{seen[sid]}"}


def _length(statements: list[Document]) -> int:
    return len(json.dumps(_document(statements), separators=(",", ":")))
