"""Native readers that die on a file. No file is known to do that today, so a real fault is set off at its name."""

import os
import signal

import pytest

from icelift.spark import isolation
from support.remedies import flags_in

# Python runs this as it starts, in our own workers and in Spark's.
TRAP = """
import ctypes, os, sys

def trap(event, arguments):
    if event == "open" and str(arguments[0]).endswith("poison"):
        if "in-footer" in str(arguments[0]) or any(name == "read_ahead" for name in callers()):
            ctypes.string_at(0)

def callers():
    frame = sys._getframe()
    while frame := frame.f_back:
        yield frame.f_code.co_name

sys.addaudithook(trap)
"""


@pytest.fixture
def trapped(tmp_path, monkeypatch, spark):
    (tmp_path / "trap").mkdir()
    (tmp_path / "trap/sitecustomize.py").write_text(TRAP)
    path = os.pathsep.join(filter(None, (str(tmp_path / "trap"), os.environ.get("PYTHONPATH"))))
    monkeypatch.setenv("PYTHONPATH", path)
    monkeypatch.setitem(spark.sparkContext.environment, "PYTHONPATH", path)
    monkeypatch.setitem(isolation.idle_workers, os.getpid(), [])


@pytest.mark.parametrize(
    ("name", "others", "flags"),
    [
        pytest.param("in-footer-poison", 1, [], id="a footer on the driver"),
        pytest.param("poison", 1, [], id="pages on the driver"),
        pytest.param("in-footer-poison", 200, [], id="a footer on an executor", marks=pytest.mark.extra),
        pytest.param("poison", 1, ["--sort-by", "id"], id="pages on an executor", marks=pytest.mark.extra),
    ],
)
def test_a_crash_is_a_refusal_that_names_the_file(lake, trapped, name, others, flags):
    for number in range(others):
        lake.write(str(number), {"id": [1]})
    lake.write(name, {"id": [2]}, compression="brotli")
    refused = lake.run("ctas", *flags, expect=3)
    assert refused.finding("reader-crashed")["file"] == f"{lake.source}/{name}"
    lake.run("ctas", *flags_in(refused["error"])[0], "--verify", "metadata")
    assert lake.column("id") == [1] * others


def test_a_worker_that_is_killed_is_no_fault_and_is_replaced():
    with pytest.raises(isolation.CrashError) as caught:
        isolation.isolated(signal.raise_signal, signal.SIGKILL)
    assert not caught.value.is_fault
    with pytest.raises(ZeroDivisionError):
        isolation.isolated(divmod, 1, 0)
    assert isolation.isolated(os.getpid) == isolation.isolated(os.getpid) != os.getpid()
