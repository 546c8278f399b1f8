"""IAM policies."""

from __future__ import annotations

import json
import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Unpack, get_args

from icelift.api.arguments import AwsPolicyArguments, Location
from icelift.api.estates import chosen_members
from icelift.api.requests import managed_source, read_request, spark_ends, wishes_of
from icelift.api.running import location_of, run, source_of
from icelift.core.errors import UsageError, inside_the_source
from icelift.core.findings import Code, warning
from icelift.core.locations import contains, join, resolve
from icelift.core.options import Options, Strategy, choose, flag_of, words_of
from icelift.core.report import Report

if TYPE_CHECKING:
    from icelift.aws.iam.document import Document
    from icelift.aws.iam.managed import ManagedJob
    from icelift.aws.iam.spark import SparkJob
    from icelift.aws.iam.survey import Surveyor
    from icelift.state.context import Context

_POLICIES_A_ROLE = 10
_OF_A_REQUEST = ("table_bucket", "role", "report_bucket")
_SPARK_ONLY = ("strategy", "location", "runs_on", "covers", "athena", "athena_output", "account")


def aws_policy(
    source: Location | None = None, target: str | None = None, **arguments: Unpack[AwsPolicyArguments]
) -> Report:
    """Print the least-privilege IAM policy and the trust policy for a table, a request or an estate."""
    given: dict[str, Any] = {key: value for key, value in arguments.items() if value is not None}

    def work(context: Context, *_: object) -> None:
        engine = choose(
            given.get("engine", "managed" if "request" in given else "spark"), "--engine", ("managed", "spark")
        )
        _check_flags(given, engine, source, target)
        documents = (_managed if engine == "managed" else _spark)(context, target, given)
        context.report.iam = documents
        if (count := sum(name.startswith("role-policy") for name in documents)) > _POLICIES_A_ROLE:
            message = (
                f"IAM attaches {_POLICIES_A_ROLE} policies to a role by default, and these are {count}. Take a --wave."
            )
            context.report.add(warning(Code.POLICY_GAP, message))
        if "out" in given:
            folder = resolve(given["out"])
            if any(contains(root, folder) for root in context.report.source_folders):
                raise inside_the_source("--out", folder)
            for name, document in documents.items():
                context.stores.at(folder).write(
                    join(folder, f"{name}.json"), json.dumps(document, indent=2).encode() + b"\n"
                )

    return run("aws policy", source, None, arguments, work, AwsPolicyArguments, finds_target=True)


def _check_flags(given: Mapping[str, Any], engine: str, source: Location | None, target: str | None) -> None:
    if "estate" in given and ("request" in given or source is not None or target is not None or "location" in given):
        raise UsageError("--estate names the tables itself. Leave --request, --source, --target and --location out.")
    if not ("estate" in given or "request" in given or (source is not None and (target or engine == "managed"))):
        raise UsageError("aws policy needs --source and --target, or --request, or --estate.")
    if "estate" not in given and (key := next((key for key in ("wave", "only") if key in given), None)):
        raise UsageError(f"{flag_of(key)} is for an --estate. Leave it out.")
    if engine == "managed" and (key := next((key for key in _SPARK_ONLY if key in given), None)):
        raise UsageError(f"{flag_of(key)} is for --engine spark. Pass that, or leave the option out.")
    if engine == "managed" and "request" in given and (source is not None or target is not None):
        raise UsageError(
            "The managed service takes the source and the target from the request. Leave those options out."
        )
    makes_requests = engine == "managed" and "request" not in given
    if key := next((key for key in _OF_A_REQUEST if (key in given) != makes_requests), None):
        needed = f"The managed engine needs {flag_of(key)}, unless a --request says it."
        raise UsageError(needed if makes_requests else f"{flag_of(key)} is for --engine managed without --request.")


def _managed(context: Context, target: str | None, given: Mapping[str, Any]) -> dict[str, Document]:
    from icelift.aws.iam.managed import managed_policies

    if not (jobs := list(_managed_jobs(context, target, given))):
        raise UsageError("None of these tables is in Glue, so the managed service takes none. Use --engine spark.")
    names = Counter(f"{job.request.namespace}.{job.request.name}" for job in jobs)
    if shared := next((name for name, count in names.items() if count > 1), None):
        raise UsageError(f"Several tables would be {shared} in the table bucket. Give each a request of its own.")
    return managed_policies([replace(job, inputs=_inputs(given)) for job in jobs])


def _inputs(given: Mapping[str, Any]) -> list[str]:
    from icelift.storage.s3_paths import is_s3

    return [path for key in ("config", "request", "estate") if key in given and is_s3(path := resolve(given[key]))]


def _managed_jobs(context: Context, target: str | None, given: Mapping[str, Any]) -> Iterator[ManagedJob]:
    from icelift.aws.arns import parse_arn
    from icelift.aws.catalogs import glue_place
    from icelift.aws.iam.managed import ManagedJob
    from icelift.aws.iam.survey import source_folders
    from icelift.aws.request_generator import generate

    keys = [str(parse_arn(key, "KMS key", "--kms-key")) for key in words_of(given.get("kms_key", ()))]
    if "request" in given:
        request = read_request(context, given["request"])
        yield ManagedJob(request, source_folders(context, managed_source(context, request)), keys)
        return
    wishes = wishes_of(given["table_bucket"], given["role"], given["report_bucket"], target)
    members = chosen_members(context, given)[1] if "estate" in given else None
    for source in [source_of(context)] if members is None else [one.source for one in members if not one.why_excluded]:
        if members and not glue_place(context.config, source):
            context.report.add(warning(Code.POLICY_GAP, f"Left out {source}, which is no Glue table."))
            continue
        yield ManagedJob(generate(context, source, wishes, Options()), source_folders(context, source), keys)


def _spark(context: Context, target: str | None, given: Mapping[str, Any]) -> dict[str, Document]:
    from icelift.aws.athena.client import results_folder
    from icelift.aws.iam.shared_files import neighbour_reads
    from icelift.aws.iam.spark import COVERS, FINALIZING, PRINCIPALS, Workgroup, spark_policies
    from icelift.aws.iam.survey import Surveyor

    covers = [choose(one, "--covers", COVERS) for one in words_of(given.get("covers", ()))]
    runs_on = choose(given.get("runs_on", "emr-serverless"), "--runs-on", tuple(PRINCIPALS))
    if not re.fullmatch("[0-9]{12}", str(given.get("account", "0" * 12))):
        raise UsageError(f"--account: {given['account']!r} is no account id. Give its 12 digits.")
    surveyor = Surveyor(context, given.get("account"), words_of(given.get("kms_key", ())), _inputs(given))
    if not (jobs := list(_spark_jobs(surveyor, target, given))):
        raise UsageError(f"{os.fspath(given['estate'])} leaves every table out, so there is nothing to allow.")
    workgroup = Workgroup(given["athena"], results_folder(given.get("athena_output"))) if "athena" in given else None
    if workgroup and not workgroup.output:
        message = "The policy lacks the place of Athena's results. Give --athena-output, unless Athena manages them."
        context.report.add(warning(Code.POLICY_GAP, message))
    shared = neighbour_reads(context, surveyor.account) if FINALIZING.intersection(covers) else []
    documents = spark_policies(jobs, covers, runs_on, workgroup, shared)
    if "role-policy" not in documents:
        raise UsageError("Nothing of this migration is on AWS, so it needs no policy.")
    return documents


def _spark_jobs(surveyor: Surveyor, target: str | None, given: Mapping[str, Any]) -> Iterator[SparkJob]:
    from icelift.aws.request import REPORTS
    from icelift.state.locate import named

    context = surveyor.context
    if "request" in given:
        request = read_request(context, given["request"])
        source, table = spark_ends(context, request, target, location_of(given))
        reports = list(map(request.report_folder, REPORTS))
        yield surveyor.job(source, table, borrows=False, request=request, reports=reports)
    elif "estate" in given:
        for member in (one for one in chosen_members(context, given)[1] if not one.why_excluded):
            get = member.settings.get
            table = named(context, member.target, location=get("location"))
            views = [named(context, name) for key in ("view", "trino_view") if (name := get(key))]
            yield surveyor.job(member.source, table, borrows=get("strategy") not in ("ctas", "shadow"), views=views)
    else:
        assert target
        strategy = choose(given.get("strategy", "snapshot"), "--strategy", get_args(Strategy))
        table = named(context, target, location=location_of(given))
        context.report.target = str(table)
        yield surveyor.job(source_of(context), table, borrows=strategy != "ctas")
