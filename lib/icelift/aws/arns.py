"""Amazon Resource Names."""

from __future__ import annotations

import re
from typing import NamedTuple

from icelift.core.errors import UsageError

_FORMS = {
    "table bucket": (r"s3tables:[a-z0-9-]+:\d{12}:bucket/[a-z0-9_-]{3,63}", "s3tables:REGION:ACCOUNT:bucket/NAME"),
    "role": (r"iam::\d{12}:role/\S+", "iam::ACCOUNT:role/NAME"),
    "KMS key": (r"kms:[a-z0-9-]+:\d{12}:key/\S+", "kms:REGION:ACCOUNT:key/ID"),
    "general purpose bucket": (r"s3:::[a-zA-Z0-9._-]{3,255}", "s3:::NAME"),
}
_PARTITIONS = {"cn-": "aws-cn", "us-gov-": "aws-us-gov"}


class Arn(NamedTuple):
    """An ARN in its parts."""

    partition: str
    service: str
    region: str
    account: str
    resource: str

    def __str__(self) -> str:
        return ":".join(("arn", *self))

    @property
    def name(self) -> str:
        return self.resource.rpartition("/")[2]


def parse_arn(text: str, kind: str, where: str) -> Arn:
    pattern, example = _FORMS[kind]
    if not re.fullmatch(f"arn:aws[a-z-]*:{pattern}", text.strip(), re.ASCII):
        raise UsageError(f"{where}: {text!r} is not the ARN of a {kind}. Give it as arn:aws:{example}.")
    return Arn(*text.strip().split(":", 5)[1:])


def partition_of(region: str) -> str:
    return next((name for start, name in _PARTITIONS.items() if region.startswith(start)), "aws")
