"""The `tastemix` command's servers as processes, for tests and benchmarks."""

import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import httpx
import psutil

from tastemix.client import Client

COMMAND = os.environ.get("TASTEMIX_TEST_COMMAND") or str(Path(sys.executable).with_name("tastemix"))


def free_port() -> int:
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        return free.getsockname()[1]


def eventually[T](condition: Callable[[], T | None], seconds: float = 120) -> T:
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(httpx.TransportError):
            if found := condition():
                return found
        time.sleep(0.05)
    raise TimeoutError(f"Still false after {seconds} s: {condition}")


def alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


class Service:
    """`role` is `serve`, `gateway` or `worker`. It logs to a file in the folder, and keeps its data there."""

    def __init__(self, folder: Path, role: str = "serve", **settings: Any) -> None:
        self.folder, self.role, self.port = folder, role, free_port()
        self.url, self.log = f"http://127.0.0.1:{self.port}", folder / f"{role}-{self.port}.log"
        self.http = httpx.Client(base_url=self.url, timeout=120, trust_env=False)
        self.client = Client(self.url, progress=False)
        self.environment = os.environ | {f"TASTEMIX_{name.upper()}": str(value) for name, value in settings.items()}

    def start(self, wait: bool = True) -> Self:
        command = [COMMAND, self.role, "--data-dir", "data", *["--port", str(self.port)] * (self.role != "worker")]
        with self.log.open("a") as log:
            options = {"stdout": subprocess.DEVNULL, "stderr": log, "start_new_session": True}
            self.process = psutil.Popen(command, cwd=self.folder, env=self.environment, **options)
        if wait and self.role != "worker":
            eventually(lambda: self.process.poll() is not None or self.http.get("/health/live").is_success)
            assert self.process.poll() is None, self.log.read_text()
        return self

    def _running(self, module: str) -> psutil.Process | None:
        with suppress(psutil.NoSuchProcess):
            return next((one for one in self.process.children(recursive=True) if module in one.cmdline()), None)

    def worker(self) -> psutil.Process:
        return self.process if self.role == "worker" else eventually(lambda: self._running("tastemix.worker.main"))

    def job_process(self) -> psutil.Process:
        return eventually(lambda: self._running("tastemix.worker.child"))

    def stop(self, how: int = signal.SIGTERM) -> list[psutil.Process]:
        """Signal it as a terminal would. Returns the processes that outlive the command."""
        if self.process.poll() is not None:
            return []
        others = self.process.children(recursive=True)
        os.killpg(self.process.pid, how)
        self.process.wait(60)
        return [process for process in others if alive(process)]

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.stop()
