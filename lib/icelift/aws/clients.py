"""Clients for the services that are no catalog, and their failures in one line."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from botocore.exceptions import BotoCoreError, ClientError

from icelift.catalogs.config import Config
from icelift.catalogs.failures import Cause, cause_of, detail_of
from icelift.core.errors import RetryableError, UsageError
from icelift.storage.aws import aws_client
from icelift.storage.s3_errors import code_of

AWS_ERRORS = (BotoCoreError, ClientError)
_NAMES = {"s3tables": "S3 Tables", "athena": "Athena", "glue": "Glue", "s3": "S3", "sts": "STS"}


def client_for(service: str, config: Config, region: str | None, *, retries: bool = True) -> Any:
    """`region` is that of the resource, and so wins over the config's."""
    own = {f"{service}.region": region} if region else {}
    return aws_client(service, config.aws | own | ({} if retries else {f"{service}.max-retries": "0"}), service)


def has_code(error: BaseException, *codes: str) -> bool:
    return isinstance(error, ClientError) and code_of(error) in codes


@contextmanager
def calling(service: str, action: str) -> Iterator[None]:
    """`action` is the call's name in IAM. Catch what you expect inside the block."""
    try:
        yield
    except AWS_ERRORS as error:
        name, cause, detail = _NAMES[service], cause_of(error), detail_of(error)
        if cause is Cause.DENIED:
            advice = f"It needs credentials that allow {service}:{action}, as icelift aws policy shows."
            raise UsageError(f"{name} denied {action}: {detail}. {advice}") from error
        if cause is Cause.REJECTED:
            raise UsageError(f"{name} rejected {action}: {detail}.") from error
        if cause is Cause.UNREACHABLE:
            raise RetryableError(f"Cannot reach {name}: {detail}. Check the network, and run again.") from error
        raise RetryableError(f"{name} is busy or failing: {detail}. Run the command again.") from error


def unless_missing(action: str, call: Callable[[], Any]) -> Any:
    """A call of S3 Tables. None if what it names does not exist."""
    with calling("s3tables", action):
        try:
            return call()
        except ClientError as error:
            if has_code(error, "NotFoundException"):
                return None
            raise
