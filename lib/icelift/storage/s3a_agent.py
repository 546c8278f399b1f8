"""The process that renews keys and has requests signed for S3A. Each JVM starts its own, and asks it through a pipe.

A question and its answer are each one line of JSON. The other end is `spark/java/s3a/Agent.java`.
"""

from __future__ import annotations

import functools
import json
import os
import pickle
import signal
import threading
from base64 import b64decode, b64encode
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import quote, unquote, urlencode, urlsplit
from xml.etree import ElementTree

from botocore.credentials import Credentials
from botocore.exceptions import NoCredentialsError

from icelift.core.redaction import redact_reply
from icelift.storage.aws import aws_session
from icelift.storage.aws_settings import Keys, aws_settings
from icelift.storage.aws_signing import signed_with
from icelift.storage.delegation import S3Request, SigningRefusedError, signer_in
from icelift.storage.renewal import Issuer, Lease, keys_from
from icelift.storage.s3_errors import as_os_errors
from icelift.storage.stores import Pairs, Stores

_THREADS = 32
_IDLE_SECONDS = 600  # the JVM starts another when it needs one
# Hadoop's cached clients serve only while their settings stay, so equal plans and equal keys give the same text.
_sent: dict[Keys, Lease] = {}


@dataclass(frozen=True)
class BucketSigner:
    """Signs each request to a bucket as the settings of its folder say, so a table may share it with its source."""

    bucket: str
    region: str
    stores: Stores

    def sign(self, request: S3Request) -> S3Request:
        location = f"s3://{self.bucket}/{self._key_in(request)}"
        properties = self.stores.properties_at(location)
        if signer := signer_in(properties):
            return signer.sign(request, self.region)
        if aws_settings(properties, "s3").anonymous:
            return request
        with as_os_errors(location):
            return signed_with(_credentials(tuple(properties.items())), request, self.region)

    def _key_in(self, request: S3Request) -> str:
        if request.body:
            return ElementTree.fromstring(request.body).findtext("{*}Object/{*}Key", "")
        if "prefix" in request.query:
            return request.query["prefix"][0]
        parts = urlsplit(request.uri)
        path = unquote(parts.path)
        return (path if parts.netloc.startswith(f"{self.bucket}.") else path.partition(f"/{self.bucket}/")[2]).lstrip(
            "/"
        )


@functools.lru_cache(maxsize=64)
def _credentials(properties: Pairs) -> Credentials:
    if credentials := aws_session(dict(properties), "s3").get_credentials():
        return credentials
    raise NoCredentialsError


def secret_for(plan: Issuer | BucketSigner, lease: Lease | None = None) -> str:
    """What S3A is given as its secret key. With a lease, no agent is needed until that runs out."""
    if lease is None:
        return _packed(plan)
    return f"{_packed(plan)}:{b64encode(json.dumps(_fields_of(_sent.setdefault(lease.keys, lease))).encode()).decode()}"


@functools.lru_cache(maxsize=256)
def _packed(plan: Issuer | BucketSigner) -> str:
    return b64encode(pickle.dumps(plan)).decode()


@functools.lru_cache(maxsize=256)
def _unpacked(text: str) -> Any:
    return pickle.loads(b64decode(text))  # it comes from the driver, as the code of every task does


def _fields_of(lease: Lease) -> dict[str, Any]:
    return {**vars(lease.keys), "renew_at": lease.renew_at, "expires_at": lease.expires_at}


def answer(question: dict[str, Any]) -> dict[str, Any]:
    try:
        plan = _unpacked(question["plan"])
        return _signed(plan, question) if isinstance(plan, BucketSigner) else _renewed(plan, question["lease"])
    except Exception as error:
        told = " ".join(redact_reply(str(getattr(error, "strerror", None) or error)).split())
        return {"error": told, "is_refusal": isinstance(error, SigningRefusedError)}


def _renewed(issuer: Issuer, held: dict[str, Any]) -> dict[str, Any]:
    keys, renewed = Keys(held["access_key_id"], held["secret_access_key"], held["session_token"]), keys_from(issuer)
    renewed.offer(Lease(keys, held["renew_at"], held["expires_at"]))
    return _fields_of(renewed.current())


def _signed(signer: BucketSigner, question: dict[str, Any]) -> dict[str, Any]:
    request = S3Request(question["method"], question["uri"], question["headers"], question["body"]).to_sign()
    # The SDKs spell a query in several ways, and signers differ in which of them they understand.
    query = urlencode(request.query, doseq=True, quote_via=quote)
    request = replace(request, uri=urlsplit(request.uri)._replace(query=query).geturl())
    signed = signer.sign(request)
    parts = urlsplit(signed.uri)
    moved = {"endpoint": f"{parts.scheme}://{parts.netloc}", "path": parts.path, "query": signed.query}
    return {"headers": signed.headers, **(moved if signed.uri != request.uri else {})}


def serve() -> None:
    questions, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    with open(os.devnull, "r+b") as nothing:  # no library may log a secret, or read a question meant for us
        for stream in (0, 1, 2):
            os.dup2(nothing.fileno(), stream)
    with suppress(OSError):
        os.setsid()  # or a profile that wants a code would wait on the terminal
    writing = threading.Lock()

    def reply(question: dict[str, Any]) -> None:
        line = json.dumps({"id": question["id"], **answer(question)})
        with writing:
            answers.write(f"{line}\n".encode())
            answers.flush()

    with ThreadPoolExecutor(_THREADS) as pool:
        for line in questions:
            signal.alarm(_IDLE_SECONDS)
            pool.submit(reply, json.loads(line))
