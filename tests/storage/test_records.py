"""The one policy for stored records: missing is missing, and damaged or newer is refused by name."""

import json
import math
from dataclasses import dataclass, field, replace

import pytest
from pydantic import ValidationError

from icelift.core.errors import RefusedError
from icelift.core.findings import Code
from icelift.storage import Stores
from icelift.storage.records import ADDED_LATER, RecordFormat, record

STORES = Stores()


@dataclass(frozen=True)
class Part:
    share: float


@record
class Sample:
    name: str
    parts: tuple[Part, ...] = ()
    later: str | None = field(default=None, metadata=ADDED_LATER)


FORMAT = RecordFormat(Sample, "The sample", "Delete it.")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "sample.json"


def refusal(stored_as, path, **how):
    with pytest.raises(RefusedError) as caught:
        stored_as.read(STORES, str(path), **how)
    assert [(finding.code, finding.file) for finding in caught.value.findings] == [(Code.STATE_UNREADABLE, str(path))]
    return str(caught.value)


def test_missing_is_missing(path):
    assert FORMAT.read(STORES, str(path)) is None
    path.touch()
    assert FORMAT.read(STORES, str(path / "below-a-file.json")) is None


@pytest.mark.parametrize("gzipped", [False, True])
def test_any_name_and_number_come_back(path, gzipped):
    stored_as, sample = replace(FORMAT, gzipped=gzipped), Sample("caf\udce9 größe", (Part(math.inf),), "set")
    stored_as.write(STORES, str(path), sample)
    assert stored_as.read(STORES, str(path)) == sample


def test_only_the_first_creates(path):
    assert [FORMAT.create(STORES, str(path), Sample(name)) for name in ("first", "second")] == [True, False]
    assert FORMAT.read(STORES, str(path)) == Sample("first")


def test_a_key_that_an_earlier_release_would_refuse_is_not_written_without_need():
    assert json.loads(FORMAT.encode(Sample("a"))) == {"name": "a", "parts": []}


def test_what_could_not_be_read_cannot_be_made():
    with pytest.raises(ValidationError):
        replace(Sample("a"), name=None)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "Expecting value"),
        (b'{"name": "a', "Unterminated"),
        (b"\xff\xff\xff", "decode"),
        (b"null", "not a mapping"),
        (b"[]", "not a mapping"),
        (b"{}", "it lacks 'name'"),
        (b'{"name": ["hunter2"]}', "name: Input should be a valid string"),
        (b'{"name": "a", "version": "2"}', "its version"),
        (b'{"name": "a", "parts": [{"share": 1, "new": "hunter2"}]}', "unknown key 'parts.0.new'"),
    ],
)
def test_damage_is_refused_with_its_cause_and_no_value(path, content, cause):
    path.write_bytes(content)
    message = refusal(FORMAT, path)
    assert message.startswith(f"The sample, {path}, cannot be read (")
    assert (cause in message, message.endswith("). Delete it."), "hunter2" in message) == (True, True, False)
    assert FORMAT.read(STORES, str(path), past_damage=True) is None


@pytest.mark.parametrize("change", [{"required": ("parts",)}, {"numbered": True}, {"gzipped": True}])
def test_a_format_can_ask_for_more(path, change):
    path.write_text('{"name": "a"}')
    assert FORMAT.read(STORES, str(path)) == Sample("a")
    assert "cannot be read" in refusal(replace(FORMAT, **change), path)


@pytest.mark.parametrize("past_damage", [False, True])
def test_a_later_version_is_always_refused(path, past_damage):
    replace(FORMAT, version=2).write(STORES, str(path), Sample("a"))
    expected = f"{path} was written by a newer icelift (format 2). Upgrade icelift."
    assert refusal(FORMAT, path, past_damage=past_damage) == expected


@pytest.mark.parametrize("stored", [{"title": "a"}, {"version": 2, "label": "a"}, {"version": 3, "name": "a"}])
def test_each_earlier_version_is_upgraded_step_by_step(path, stored):
    upgrades = {1: lambda old: {"label": old["title"]}, 2: lambda old: {"name": old["label"]}}
    path.write_text(json.dumps(stored))
    assert replace(FORMAT, version=3, upgrades=upgrades).read(STORES, str(path)) == Sample("a")
