"""A stand-in for an AWS service, as a proxy's interceptor. Requests, replies and errors must fit botocore's model."""

import json
import re
import threading
from collections import defaultdict
from datetime import datetime
from urllib.parse import parse_qsl, unquote, urlsplit

import botocore.session
from botocore import xform_name
from botocore.validate import ParamValidator

LOST = "lost"  # a fault: the call is carried out, and its reply is replaced by a gateway's error


class ServiceError(Exception):
    def __init__(self, code, message="no"):
        self.code, self.message = code, message


class ModelledService:
    """A subclass has a method for each operation, under boto3's name. `faults` lists what the next calls meet."""

    service: str

    def __init__(self):
        self.model = botocore.session.get_session().get_service_model(self.service)
        self.calls = []
        self.faults = defaultdict(list)
        self._lock = threading.RLock()

    def count(self, operation):
        return sum(name == operation for name, _ in self.calls)

    def __call__(self, request):
        operation, given = self._parse(request)
        _check(given, operation.input_shape)
        with self._lock:
            self.calls.append((operation.name, given))
            fault = self.faults[operation.name].pop(0) if self.faults[operation.name] else None
            try:
                if fault not in (None, LOST):
                    raise ServiceError(fault)
                reply = getattr(self, xform_name(operation.name))(**given) or {}
            except ServiceError as error:
                [shape] = [shape for shape in operation.error_shapes if shape.name == error.code]
                status = shape.metadata.get("error", {}).get("httpStatusCode", 500 if "Internal" in error.code else 400)
                body = {"__type": error.code, "message": error.message}
                return status, {"x-amzn-ErrorType": error.code}, json.dumps(body)
        if operation.output_shape:
            _check(reply, operation.output_shape)
        if fault == LOST:
            return 504, {}, "{}"
        status = operation.http.get("responseCode", 200)
        return status, {}, "" if status == 204 else json.dumps(reply, default=datetime.isoformat)

    def _parse(self, request):
        body, url = json.loads(request.body or "{}"), urlsplit(request.path)
        if target := request.headers.get("X-Amz-Target"):
            return self.model.operation_model(target.rpartition(".")[2]), body
        for operation in map(self.model.operation_model, self.model.operation_names):
            pattern = re.sub(r"\{(\w+)\}", r"(?P<\1>[^/]+)", operation.http["requestUri"])
            if operation.http["method"] == request.method and (found := re.fullmatch(pattern, url.path)):
                in_path = {name: unquote(value) for name, value in found.groupdict().items()}
                return operation, _by_member(body | in_path | dict(parse_qsl(url.query)), operation.input_shape)
        raise AssertionError(f"{self.service} has no operation at {request.method} {request.path}")


def _by_member(value, shape):
    if shape.type_name == "list":
        return [_by_member(item, shape.member) for item in value]
    if shape.type_name != "structure" or shape.is_document_type:
        return value
    names = {member.serialization.get("name", name): name for name, member in shape.members.items()}
    return {names[key]: _by_member(item, shape.members[names[key]]) for key, item in value.items()}


def _check(value, shape):
    report = ParamValidator().validate(value, shape)
    assert not report.has_errors(), report.generate_report()
    _check_texts(value, shape)


def _check_texts(value, shape):
    """botocore's own validator passes over choices and patterns."""
    if shape.type_name == "structure" and not shape.is_document_type:
        for name, item in value.items():
            _check_texts(item, shape.members[name])
    elif shape.type_name == "list":
        for item in value:
            _check_texts(item, shape.member)
    elif shape.type_name == "string":
        assert not shape.enum or value in shape.enum, (shape.name, value)
        assert re.fullmatch(shape.metadata.get("pattern", "(?s).*"), value), (shape.name, value)
