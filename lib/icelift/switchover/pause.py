"""Holding a table's writers still around a cutover, with the user's own commands, and never for too long."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from enum import StrEnum
from types import FrameType, TracebackType

from icelift.core.errors import IceliftError, OutcomeUnknownError, RetryableError
from icelift.core.quoting import printable
from icelift.core.redaction import redact
from icelift.core.units import format_duration

_OUTCOME = "ICELIFT_OUTCOME"
_OUTPUT_KEPT = 64 * 1024
_LINE_LENGTH = 300
_POLL_SECONDS = 0.1  # a switch that is refused arms the watchdog again


class Outcome(StrEnum):
    SWITCHED = "switched"
    NOT_SWITCHED = "not-switched"
    UNKNOWN = "unknown"


class Pause:
    """Only the watchdog's thread runs the resume command, so it runs once, and no signal cuts it short."""

    def __init__(
        self, pause_command: str | None, resume_command: str | None, max_seconds: float, environment: Mapping[str, str]
    ) -> None:
        self._pause_command, self._resume_command = pause_command, resume_command
        self._max_seconds, self._environment = max_seconds, dict(environment)
        self.outcome = Outcome.NOT_SWITCHED
        self._started: float | None = None
        self._ended: float | None = None
        self._lock = threading.Lock()
        self._armed = True
        self._resume_problem: str | None = None
        self._leaving, self._resumed = threading.Event(), threading.Event()
        self._handler = ExitStack()

    @property
    def seconds(self) -> float:
        """From entering until the resume command finished, or until now."""
        return 0.0 if self._started is None else (self._ended or time.monotonic()) - self._started

    def __enter__(self) -> Pause:
        self._started = time.monotonic()
        self._handler.enter_context(_unwinding_on_sigterm())
        try:
            problem = self._pause()
            if problem:
                self._resume_now()
                raise self._gave_up(problem, "Mend the command, then run this again.")
        except BaseException as error:
            self._leave(error)
            raise
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self._leave(error)

    def check(self) -> None:
        """Raises once the deadline has passed, unless the switch has begun."""
        with self._lock:
            late = self._is_late()
        if late:
            raise self._too_late()

    @contextmanager
    def switching(self) -> Iterator[None]:
        """Around the catalog write. Once the name may have switched, giving up is no longer possible."""
        with self._lock:
            late = self._is_late()
            if not late:
                self._armed = False
        if late:
            raise self._too_late()
        before, self.outcome = self.outcome, Outcome.UNKNOWN
        try:
            yield
        except IceliftError as error:
            if not isinstance(error, OutcomeUnknownError):
                self.outcome = before  # a refusal says nothing about an earlier try
                self._armed = before is Outcome.NOT_SWITCHED
            raise
        self.outcome = Outcome.SWITCHED

    def _pause(self) -> str | None:
        try:
            problem = _run(self._pause_command, self._environment, self._max_seconds)
        except subprocess.TimeoutExpired:
            problem = f"was killed, as it outlasted --max-pause {format_duration(self._max_seconds)}"
        finally:  # not sooner: a pause command that still ran could undo the resuming
            threading.Thread(target=self._watch, name="icelift-pause", daemon=True).start()
        return problem and f"The pause command {problem}."

    def _watch(self) -> None:
        try:
            while not self._leaving.wait(self._time_left()):
                with self._lock:
                    if self._is_late():
                        break
            self._resume_problem = _run(self._resume_command, {**self._environment, _OUTCOME: self.outcome})
        finally:
            self._ended = time.monotonic()
            self._resumed.set()

    def _time_left(self) -> float:
        return min(self._max_seconds - self.seconds, threading.TIMEOUT_MAX) if self._armed else _POLL_SECONDS

    def _is_late(self) -> bool:
        return self._armed and self.seconds >= self._max_seconds

    def _too_late(self) -> RetryableError:
        self._resume_now()
        return self._gave_up(
            f"The pause outlasted --max-pause {format_duration(self._max_seconds)}.",
            "Run `icelift sync` first, so that less is left to do, or give a longer --max-pause.",
        )

    def _gave_up(self, cause: str, remedy: str) -> RetryableError:
        if self._resume_problem:
            return RetryableError(f"{cause} Nothing was switched.")
        writers = "Writers were resumed" if self._resume_command else "Writers may be resumed"
        return RetryableError(f"{cause} {writers}, and nothing was switched. {remedy}")

    def _resume_now(self) -> None:
        self._leaving.set()
        self._resumed.wait()

    def _leave(self, error: BaseException | None) -> None:
        interruption = None
        with self._handler:
            try:
                self._resume_now()
            except BaseException as signalled:  # one signal waits for the command; a second is for one that hangs
                interruption = signalled
                self._resume_now()
        if self._resume_problem:
            cause = error or interruption
            raise _still_paused(self._resume_problem, self.outcome, cause) from cause
        if interruption:
            raise interruption


def resume_only(resume_command: str | None, environment: Mapping[str, str]) -> None:
    """For a rerun that finds the switch done: the run before may have died with the writers paused."""
    with Pause(None, resume_command, float("inf"), environment) as pause, pause.switching():
        pass


def _still_paused(problem: str, outcome: Outcome, earlier: BaseException | None) -> RetryableError:
    message = f"The resume command {problem}. Writers are still paused: resume them yourself ({_OUTCOME}={outcome})."
    if isinstance(earlier, IceliftError):
        message += f" Before that: {earlier}"
    elif earlier:
        message += f" Before that, the run was stopped by {earlier!r}."
    # The class tells callers not to clean up after a commit that may have happened.
    kind = OutcomeUnknownError if outcome is Outcome.UNKNOWN else RetryableError
    return kind(message, earlier.findings if isinstance(earlier, IceliftError) else ())


@contextmanager
def _unwinding_on_sigterm() -> Iterator[None]:
    """By default SIGTERM ends Python on the spot, which would leave the writers paused."""
    earlier = signal.getsignal(signal.SIGTERM)
    # None is a handler that was not set from Python, and so cannot be put back.
    if threading.current_thread() is not threading.main_thread() or earlier in (signal.SIG_IGN, None):
        yield
        return

    def unwind(number: int, frame: FrameType | None) -> None:
        if callable(earlier):
            earlier(number, frame)
        raise SystemExit(128 + number)

    signal.signal(signal.SIGTERM, unwind)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, earlier)


def _run(command: str | None, environment: Mapping[str, str], timeout: float | None = None) -> str | None:
    """What went wrong, if anything. The output goes to a file, since a background child would hold a pipe open."""
    if not command:
        return None
    inherited = {name: value for name, value in os.environ.items() if name != _OUTCOME}
    try:
        with tempfile.TemporaryFile() as output:
            process = subprocess.Popen(
                command,
                shell=True,
                env={**inherited, **environment},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
            try:
                status = process.wait(timeout)
            except BaseException:
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.pid, signal.SIGKILL)
                    process.wait()
                raise
            finally:
                last_line = _relay(output.fileno())
    except (OSError, ValueError) as error:
        return f"could not be run: {error}"
    if status == 0:
        return None
    how = f"failed with exit code {status}" if status > 0 else f"was ended by signal {-status}"
    return f"{how}: {last_line}" if last_line else how


def _relay(descriptor: int) -> str:
    """Copy the end of a command's output to our stderr, and give its last line."""
    start = max(os.fstat(descriptor).st_size - _OUTPUT_KEPT, 0)
    text = os.pread(descriptor, _OUTPUT_KEPT, start).decode(errors="replace")
    text = redact(text.partition("\n")[2] if start else text).strip()  # half a secret would not be recognised
    if text:
        with suppress(OSError, ValueError):  # a closed stderr must not look like a failed command
            print(printable(text.replace("\r\n", "\n"), keep="\n\t"), file=sys.stderr, flush=True)
    return text.rpartition("\n")[2].strip()[:_LINE_LENGTH].rstrip(".")
