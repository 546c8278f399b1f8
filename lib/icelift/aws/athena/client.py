"""Running a query in Athena, and reading all of its answer."""

from __future__ import annotations

import re
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from icelift.aws.clients import AWS_ERRORS, calling
from icelift.core.errors import RetryableError, UsageError
from icelift.core.redaction import redact_reply

Row = tuple[str | None, ...]
FIRST_POLL_SECONDS, LONGEST_POLL_SECONDS = 0.2, 5.0


class QueryResult(NamedTuple):
    """All rows of a query, as text."""

    types: tuple[str, ...]
    rows: list[Row]
    scanned_bytes: int


def results_folder(given: str | None) -> str | None:
    if given is not None and not re.fullmatch(r"s3://[^/\s]+(/.*)?", given):
        raise UsageError(f"--athena-output: {given!r} is no folder on S3. Give it as s3://BUCKET/PREFIX.")
    return given


@dataclass(frozen=True)
class Athena:
    """A workgroup that runs queries."""

    client: Any
    workgroup: str
    output: str | None = None  # None leaves it to the workgroup

    def ask(self, *queries: str) -> list[QueryResult]:
        """AthenaTable by side. A query that nobody waits for any more is stopped, as it costs money."""
        started: list[str] = []
        try:
            started.extend(map(self._start, queries))
            return list(map(self._answer, started))
        except BaseException:
            for query_id in started:
                with suppress(*AWS_ERRORS):
                    self.client.stop_query_execution(QueryExecutionId=query_id)
            raise

    def _start(self, query: str) -> str:
        output = {"ResultConfiguration": {"OutputLocation": self.output}} if self.output else {}
        with calling("athena", "StartQueryExecution"):  # botocore adds the token that makes a retry safe
            started = self.client.start_query_execution(QueryString=query, WorkGroup=self.workgroup, **output)
        return str(started["QueryExecutionId"])

    def _answer(self, query_id: str) -> QueryResult:
        execution = self._wait(query_id)
        with calling("athena", "GetQueryResults"):
            pages = [
                page["ResultSet"]
                for page in self.client.get_paginator("get_query_results").paginate(QueryExecutionId=query_id)
            ]
        types = tuple(column["Type"] for column in pages[0]["ResultSetMetadata"]["ColumnInfo"])
        rows = [tuple(cell.get("VarCharValue") for cell in row["Data"]) for page in pages for row in page["Rows"]]
        return QueryResult(
            types, rows[1:], execution.get("Statistics", {}).get("DataScannedInBytes", 0)
        )  # after the names

    def _wait(self, query_id: str) -> Any:
        wait = FIRST_POLL_SECONDS
        while True:
            with calling("athena", "GetQueryExecution"):
                execution = self.client.get_query_execution(QueryExecutionId=query_id)["QueryExecution"]
            status = execution["Status"]
            if status["State"] == "SUCCEEDED":
                return execution
            if status["State"] in ("FAILED", "CANCELLED"):
                reason = redact_reply(status.get("StateChangeReason", "no reason was given"))
                why = " ".join(reason.split())[:400].rstrip(".")
                told = f"Athena's query {query_id} ended as {status['State']}: {why}."
                if status["State"] == "CANCELLED" or status.get("AthenaError", {}).get("Retryable"):
                    raise RetryableError(f"{told} Run the command again.")
                raise UsageError(f"{told} Check that the workgroup can read both tables, and the SQL that you gave.")
            time.sleep(wait)
            wait = min(1.5 * wait, LONGEST_POLL_SECONDS)
