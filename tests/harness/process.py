"""Child processes that never outlive their owner, and the ports they listen on."""

import contextlib
import itertools
import os
import random
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Self, TypeVar

T = TypeVar("T")
Command = Sequence[str | int | Path]

START_TIMEOUT = 120.0

# Below the kernel's ephemeral range, so that no outgoing connection takes a port before its server.
# Each of pytest's workers has ports of its own.
_WORKER = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
_OWN_PORTS = range(10_000 + _WORKER, 32_000, int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", "1")))
_ports = itertools.cycle(random.sample(_OWN_PORTS, len(_OWN_PORTS)))


def free_port() -> int:
    for port in itertools.islice(_ports, len(_OWN_PORTS)):
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port
    raise RuntimeError("no free port is left")


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def wait_until(condition: Callable[[], T | None], what: str, timeout: float = 30.0) -> T:
    """The first true value of `condition`."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout:g} s for {what}")
        time.sleep(0.02)
    return value


def run(
    command: Command,
    *,
    env: Mapping[str, str] | None = None,
    cwd: Path | None = None,
    stdin: str = "",
    timeout: float = START_TIMEOUT,
) -> subprocess.CompletedProcess[str]:
    """Runs a command to its end, whatever its exit status. `env` adds to our environment."""
    return subprocess.run(
        [str(word) for word in command],
        env={**os.environ, **(env or {})},
        cwd=cwd,
        input=stdin,
        capture_output=True,
        text=True,
        timeout=timeout,
        check=False,
    )


class Process:
    """A background process in a process group of its own, with its output in a file."""

    def __init__(
        self,
        command: Command,
        *,
        env: Mapping[str, str] | None = None,
        cwd: Path | None = None,
    ) -> None:
        self.name = Path(str(command[0])).name
        self._output = tempfile.TemporaryFile("a+b")  # noqa: SIM115 (read after the process ends)
        # On Linux the kernel ends the child if we are killed before we can.
        tether = ["setpriv", "--pdeathsig", "KILL"] if shutil.which("setpriv") else []
        self._child = subprocess.Popen(
            [*tether, *(str(word) for word in command)],
            env={**os.environ, **(env or {})},
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            stdout=self._output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        self.pid = self._child.pid

    @property
    def log(self) -> str:
        descriptor = self._output.fileno()
        return os.pread(descriptor, os.fstat(descriptor).st_size, 0).decode(errors="replace")

    @property
    def running(self) -> bool:
        return self._child.poll() is None

    def wait_for(self, condition: Callable[[], object], what: str) -> Self:
        """Waits while the process lives. On failure, ends it and shows its output."""
        try:
            wait_until(lambda: condition() or not self.running, what, START_TIMEOUT)
            if not self.running:
                raise RuntimeError(f"{self.name} ended with {self._child.returncode} before {what}")
        except BaseException as error:
            self.kill()
            error.add_note(self.log[-4000:])
            raise
        return self

    def wait_for_port(self, port: int) -> Self:
        return self.wait_for(lambda: is_listening(port), f"port {port} opened")

    def wait_for_log(self, text: str) -> Self:
        return self.wait_for(lambda: text in self.log, f"{text!r} was logged")

    def send_signal(self, number: int) -> None:
        self._child.send_signal(number)

    def wait(self, timeout: float = 30.0) -> int:
        return self._child.wait(timeout)

    def stop(self, number: int = signal.SIGTERM) -> int:
        """Asks the process to end, then kills what is left of its group."""
        self.send_signal(number)
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.wait(10)
        return self.kill()

    def kill(self) -> int:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGKILL)
        return self.wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
