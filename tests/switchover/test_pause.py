"""Pausing writers with real shell commands. Order is shown by files, never by the clock."""

import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from icelift.core.errors import OutcomeUnknownError, RefusedError, RetryableError, UsageError
from icelift.core.redaction import remember_secrets
from icelift.core.units import format_duration, parse_duration
from icelift.switchover.pause import Pause, resume_only

PAUSE = 'echo "pause$ICELIFT_OUTCOME" >> "$LOG"'
RESUME = 'echo "$ICELIFT_OUTCOME" >> "$LOG"'
LONG = 60


class Writers:
    def __init__(self, folder):
        self.log = folder / "a $(log) of; it"
        self.log.touch()
        self.environment = {"LOG": str(self.log), "FOLDER": str(folder)}

    def pause(self, pause=PAUSE, resume=RESUME, seconds=LONG):
        return Pause(pause, resume, seconds, self.environment)

    @property
    def events(self):
        return self.log.read_text().split()


@pytest.fixture
def writers(tmp_path):
    return Writers(tmp_path)


def wait_for(condition):
    deadline = time.monotonic() + LONG
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_writers_are_paused_around_the_switch(writers, monkeypatch):
    monkeypatch.setenv("ICELIFT_OUTCOME", "stale")
    with writers.pause() as pause:
        pause.check()
        with pause.switching():
            assert writers.events == ["pause"]
        so_far = pause.seconds
    assert writers.events == ["pause", "switched"]
    assert 0 < so_far < pause.seconds == pause.seconds


@pytest.mark.parametrize(
    ("error", "outcome"),
    [
        (RefusedError("no"), "not-switched"),
        (OutcomeUnknownError("lost"), "unknown"),
        (OSError("bug"), "unknown"),
        (KeyboardInterrupt(), "unknown"),
    ],
)
def test_the_resume_command_learns_how_the_switch_failed(writers, error, outcome):
    with pytest.raises(type(error)), writers.pause() as pause, pause.switching():
        raise error
    assert writers.events == ["pause", outcome]


def test_a_refused_second_try_leaves_the_outcome_unknown(writers):
    with writers.pause() as pause:
        for error in (OutcomeUnknownError("lost"), RefusedError("no")):
            with pytest.raises(type(error)), pause.switching():
                raise error
    assert writers.events == ["pause", "unknown"]


def test_the_watchdog_resumes_writers_while_the_main_thread_is_busy(writers):
    with writers.pause(None, seconds=0.05) as pause:
        wait_for(lambda: writers.events)
        with pytest.raises(RetryableError, match=r"--max-pause.*Writers were resumed, and nothing was switched"):
            pause.check()
        with pytest.raises(RetryableError, match="--max-pause"), pause.switching():
            pytest.fail("The switch began too late.")
    assert writers.events == ["not-switched"]


def test_the_deadline_no_longer_counts_once_the_switch_has_begun(writers):
    with writers.pause(None, seconds=1) as pause:
        with pause.switching():
            wait_for(lambda: pause.seconds > 1.2)
        pause.check()
        assert writers.events == []
    assert writers.events == ["switched"]


def test_a_failing_pause_command_is_undone_and_quoted_without_secrets(writers, capsys):
    remember_secrets({"token": "pause-test-secret"})
    command = "echo first; read line || echo no input for pause-test-secret >&2; exit 7"
    with pytest.raises(RetryableError, match=r"exit code 7: no input for \*\*\*\. Writers were resumed"):
        writers.pause(command).__enter__()
    assert writers.events == ["not-switched"]
    assert capsys.readouterr() == ("", "first\nno input for ***\n")


def test_a_slow_pause_command_is_killed_with_its_children(writers, tmp_path):
    os.mkfifo(tmp_path / "held")
    with open(os.open(tmp_path / "held", os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as held:
        with pytest.raises(RetryableError, match="killed, as it outlasted --max-pause"):
            writers.pause('sleep 600 > "$FOLDER/held" & wait', seconds=0.3).__enter__()
        wait_for(lambda: held.read(1) == b"")  # None while any process still has it open
    assert writers.events == ["not-switched"]


def test_a_background_child_neither_holds_us_up_nor_is_ended(writers):
    child = f'(until [ -s "$LOG" ]; do sleep 0.01; done; echo output; {PAUSE}) &'
    with writers.pause(child):
        assert writers.events == []
    wait_for(lambda: writers.events == ["not-switched", "pause"])


@pytest.mark.parametrize(("number", "error"), [(signal.SIGTERM, SystemExit), (signal.SIGINT, KeyboardInterrupt)])
@pytest.mark.parametrize("moment", ["pause", "sync", "resume"])
def test_writers_are_resumed_whenever_a_signal_comes(writers, number, error, moment):
    earlier = signal.signal(number, signal.SIG_DFL if number == signal.SIGTERM else signal.default_int_handler)
    handler, send = signal.getsignal(number), f"sleep 0.1; kill -{int(number)} $PPID"

    def run():
        pause = f"{send}; sleep 600" if moment == "pause" else None
        with writers.pause(pause, f"{send}; sleep 0.1; {RESUME}" if moment == "resume" else RESUME):
            if moment == "sync":
                signal.raise_signal(number)

    try:
        with pytest.raises(error):
            run()
        assert signal.getsignal(number) == handler
    finally:
        signal.signal(number, earlier)
    assert writers.events == ["not-switched"]


def test_a_pause_works_outside_the_main_thread(writers):
    def run():
        with writers.pause():
            return threading.current_thread()

    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(run).result() is not threading.main_thread()
    assert writers.events == ["pause", "not-switched"]


@pytest.mark.parametrize(
    ("error", "kind"),
    [(RefusedError("Rows differ."), RetryableError), (OutcomeUnknownError("Lost."), OutcomeUnknownError)],
)
def test_a_failing_resume_command_is_told_with_the_error_before_it(writers, error, kind):
    with pytest.raises(kind) as raised, writers.pause(resume="echo down; exit 3") as pause, pause.switching():
        raise error
    assert "exit code 3: down. Writers are still paused" in str(raised.value)
    assert str(error) in str(raised.value)


def test_writers_are_not_said_to_be_resumed_when_that_failed(writers):
    with pytest.raises(RetryableError, match=r"still paused.*--max-pause") as raised:  # noqa: SIM117
        with writers.pause(None, f"{RESUME}; false", seconds=0) as pause:
            pause.check()
    assert "were resumed" not in str(raised.value)
    assert writers.events == ["not-switched"]


def test_a_rerun_can_resume_alone(writers):
    resume_only(None, writers.environment)
    resume_only(RESUME, writers.environment)
    assert writers.events == ["switched"]
    with pytest.raises(RetryableError, match="still paused"):
        resume_only("false", {})


def test_durations_are_read_and_shown():
    given = {"90s": 90, "15M": 900, "2h": 7200, "7d": 604800, " 7 Days ": 604800, "1.5h": 5400, "0": 0, 0.0: 0}
    assert {text: parse_duration(text, "--x") for text in given} == given
    assert [parse_duration(text, "--x", bare_seconds=True) for text in ("90", 90, 0.5)] == [90, 90, 0.5]
    shown = {0: "0s", 0.24: "0.2s", 59.97: "1m", 90: "1m 30s", 7205: "2h", 604800: "7d", 90000: "1d 1h"}
    assert {seconds: format_duration(seconds) for seconds in shown} == shown


@pytest.mark.parametrize("text", ["", "-1s", "5ms", "1 month", "1h30m", "nan", float("inf"), True, 7, "7"])
def test_a_bad_duration_is_explained(text):
    with pytest.raises(UsageError, match="--x: .* needs a unit" if text in (7, "7") else "--x: .* is not a duration"):
        parse_duration(text, "--x")
