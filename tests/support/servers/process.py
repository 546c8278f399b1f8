"""Runs a server as a child process, and explains a failed start with the server's log."""

import shutil
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager

HOST = "127.0.0.1"
START_SECONDS = 120


def free_ports(count):
    with ExitStack() as stack:  # all held at once, so that they differ
        return [stack.enter_context(socket.create_server((HOST, 0))).getsockname()[1] for _ in range(count)]


def connect(port):
    socket.create_connection((HOST, port), timeout=1).close()


@contextmanager
def running(name, command, folder, probe, env=None):
    """Run `command` in `folder` for the length of the block, which starts once `probe()` stops raising."""
    log = folder / f"{name}.log"
    # On Linux the kernel then ends the child even if pytest is killed.
    guard = ["setpriv", "--pdeathsig", "KILL"] if shutil.which("setpriv") else []
    with log.open("wb") as sink:
        child = subprocess.Popen(
            [*guard, *map(str, command)], cwd=folder, env=env, stdin=subprocess.DEVNULL, stdout=sink, stderr=sink
        )
    try:
        if problem := _wait(child, probe):
            tail = "\n".join(log.read_text(errors="replace").splitlines()[-40:])
            raise RuntimeError(f"{name} {problem}. The end of {log}:\n{tail}")
        yield log
    finally:
        child.kill()  # its data is disposable, and an orderly stop takes seconds
        child.wait()


def _wait(child, probe):
    """None once the server is ready, or else what went wrong."""
    deadline = time.monotonic() + START_SECONDS
    while child.poll() is None:
        try:
            probe()
            return None
        except Exception as error:
            if time.monotonic() > deadline:
                return f"was not ready after {START_SECONDS} s ({error!r})"
        time.sleep(0.1)
    return f"exited with code {child.returncode}"


def nowhere():
    return f"{HOST}:{free_ports(1)[0]}"
