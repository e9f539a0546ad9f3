"""A running `vllm serve`: starting it, waiting for it, and leaving nothing behind."""

import http.client
import os
import re
import secrets
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from pathlib import Path

from fairness_suite.engines.served import supervisor
from fairness_suite.engines.served.endpoints import Scrubber, parse_endpoint
from fairness_suite.errors import MeasurementError
from fairness_suite.progress import progress

HOST = "127.0.0.1"
POLL_SECONDS = 0.1
LOG_TAIL_BYTES = 256_000
SHOWN_LINES = 6
_SECRET_NAME = re.compile("KEY|TOKEN|SECRET|PASSWORD", re.IGNORECASE)
_EXCEPTION = re.compile(r"\b\w*(Error|Exception): |\berror: |Value error, ")
_DECORATION = re.compile(r"^(\(\S+ pid=\d+\) *)*([A-Z]+ [\d-]+ [\d:.]+ \[\S+\] )?")
_WARNING = re.compile(r"\bWARNING \d")
_COLOUR = re.compile(r"\x1b\[[\d;]*m")


class VllmProcess:
    def __init__(self, command: Sequence[str], env: Mapping[str, str], log_path: Path) -> None:
        self._key = secrets.token_urlsafe(32)
        self._port = _free_port()
        self.endpoint = parse_endpoint(f"http://{HOST}:{self._port}/v1", self._key)
        self._scrubber = Scrubber(
            value for name, value in env.items() if value and _SECRET_NAME.search(name)
        )
        self._log_path = log_path
        self._stopped = threading.Event()
        self._stop_lock = threading.Lock()
        address = ["--host", HOST, "--port", str(self._port)]
        try:
            log_path.parent.mkdir(parents=True, exist_ok=True)
            with log_path.open("ab") as log:
                self._log_start = log.tell()
                self._supervisor = subprocess.Popen(
                    [
                        sys.executable,
                        "-I",
                        supervisor.__file__,
                        str(os.getpid()),
                        *command,
                        *address,
                    ],
                    env={**env, "VLLM_API_KEY": self._key},
                    stdin=subprocess.PIPE,
                    stdout=log,
                    stderr=log,
                    start_new_session=True,
                )
        except (OSError, ValueError) as error:
            raise MeasurementError(f"vLLM could not be started: {error}") from None

    def wait_until_ready(self, title: str, timeout: float) -> None:
        deadline = time.monotonic() + timeout
        with progress(title) as advance:
            while not self._is_ready():
                self.check_alive("vLLM failed to start")
                if time.monotonic() > deadline:
                    raise self._failure(
                        f"vLLM was not ready after {timeout:g} s ([vllm] startup_timeout)"
                    )
                advance(0)
                self._stopped.wait(POLL_SECONDS)

    def check_alive(self, headline: str = "vLLM died during the run") -> None:
        if self._stopped.is_set():
            raise MeasurementError("vLLM was stopped, because the engine was closed.")
        if self._supervisor.returncode is None and self._supervisor.poll() is not None:
            self._kill_group()
        if self._supervisor.returncode is not None:
            raise self._failure(headline)

    def stop(self) -> None:
        with self._stop_lock:
            if self._stopped.is_set():
                return
            self._stopped.set()
            running = self._supervisor.returncode is None
            try:
                self._supervisor.terminate()
                with suppress(subprocess.TimeoutExpired):
                    self._supervisor.wait(2 * supervisor.GRACE_SECONDS)
            finally:
                if running:
                    self._kill_group()
                self._supervisor.communicate()

    def _kill_group(self) -> None:
        """In case the supervisor was itself killed before it could."""
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._supervisor.pid, signal.SIGKILL)

    def _is_ready(self) -> bool:
        with closing(http.client.HTTPConnection(HOST, self._port, timeout=1)) as connection:
            try:
                headers = {"Authorization": f"Bearer {self._key}"}
                connection.request("GET", "/v1/models", headers=headers)
                return connection.getresponse().status == 200
            except (OSError, http.client.HTTPException):
                return False

    def _failure(self, headline: str) -> MeasurementError:
        try:
            with self._log_path.open("rb") as log:
                log.seek(max(self._log_start, log.seek(0, os.SEEK_END) - LOG_TAIL_BYTES))
                text = log.read(LOG_TAIL_BYTES).decode(errors="replace")
        except OSError as error:
            text = f"The log cannot be read: {error}"
        cause = "".join(f"\n  {line[:500]}" for line in _cause(self._scrubber.data(text)))
        return MeasurementError(f"{headline}. From its log, {self._log_path}:{cause}")


def _cause(log: str) -> list[str]:
    """The first exceptions, since the last only say "see above", and then how the log ends."""
    raw = [line for line in _COLOUR.sub("", log).splitlines() if not _WARNING.search(line)]
    lines = [_DECORATION.sub("", line).strip() for line in raw]
    lines = list(filter(None, lines))
    exceptions = list(dict.fromkeys(filter(_EXCEPTION.search, lines)))
    if len(exceptions) > SHOWN_LINES:
        exceptions = exceptions[: SHOWN_LINES // 2] + exceptions[-SHOWN_LINES // 2 :]
    return list(dict.fromkeys(exceptions + lines[-(1 if exceptions else SHOWN_LINES) :]))


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind((HOST, 0))
        return int(probe.getsockname()[1])
