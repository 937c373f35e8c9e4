"""Child processes that cannot outlive their parent, on Linux, macOS and Windows alike.

A message is a line of JSON on the child's standard input or output. The child stops when its input closes.
"""

import json
import os
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from queue import Empty, SimpleQueue
from typing import IO, Any

from ..services.settings import Settings

Message = dict[str, Any]

_STDIN, _STDOUT = 0, 1


class ChildEndedError(Exception):
    """The child has closed its output, as it does by dying."""


class Child:
    """A child process, as its parent sees it."""

    def __init__(self, module: str, settings: Settings) -> None:
        # A group of its own keeps Ctrl-C from the child, so that the parent can stop it in good order.
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", module],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            env=os.environ | settings.environment(),
            start_new_session=True,
            creationflags=subprocess.CREATE_NEW_PROCESS_GROUP if sys.platform == "win32" else 0,
        )
        assert self._process.stdin and self._process.stdout
        self._input = self._process.stdin
        self._messages: SimpleQueue[Message | None] = SimpleQueue()
        _listen(self._process.stdout, self._messages.put, at_end=lambda: self._messages.put(None))

    @property
    def exit_code(self) -> int | None:
        """Return None while the child runs."""
        return self._process.poll()

    def send(self, **message: Any) -> None:
        with suppress(OSError):  # `receive` shows that a child is dead.
            _write(self._input, message)

    def receive(self, seconds: float) -> Message | None:
        """Return the next message, or None if none comes in time."""
        try:
            message = self._messages.get(timeout=seconds)
        except Empty:
            return None
        if message is None:
            raise ChildEndedError
        return message

    def stop(self, seconds: float = 0) -> None:
        """Ask the child to stop, and kill it if it has not within the time."""
        self._input.close()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(seconds)
        self._process.kill()
        self._process.wait()


class Parent:
    """The parent process, as its child sees it. `when_gone` is called once it has died, or has asked for a stop."""

    def __init__(self, when_gone: Callable[[], None]) -> None:
        self._output = _take_over(_STDOUT, "wb")
        self._output.write(b"\n")  # End any line that a start-up script left open, or it would spoil the first message.
        self._messages: SimpleQueue[Message] = SimpleQueue()
        _listen(_take_over(_STDIN, "rb"), self._messages.put, at_end=when_gone)

    def send(self, **message: Any) -> None:
        _write(self._output, message)

    def receive(self) -> Message:
        return self._messages.get()

    @contextmanager
    def starting(self) -> Iterator[None]:
        """Tell the parent the cause, if the block fails."""
        try:
            yield
        except Exception as error:
            self.send(failure=f"{type(error).__name__}: {error}")
            raise


def _take_over(stream: int, mode: str) -> IO[bytes]:
    """Move a standard stream to a descriptor that no library knows, and leave the null device in its place.

    A stray print then cannot pass for a message. And on Windows, NumPy hangs as it loads while another thread is
    reading standard input.
    """
    private = os.fdopen(os.dup(stream), mode, buffering=0)
    null = os.open(os.devnull, os.O_RDWR)
    os.dup2(null, stream)
    os.close(null)
    return private


def _write(pipe: IO[bytes], message: Message) -> None:
    pipe.write(json.dumps(message).encode() + b"\n")


def _parse(line: bytes) -> Message | None:
    """Return None for a line that is no message. A site's start-up script may print before the child takes over."""
    try:
        value = json.loads(line)
    except ValueError:
        return None
    return value if isinstance(value, dict) else None


def _listen(pipe: IO[bytes], on_message: Callable[[Message], None], at_end: Callable[[], None]) -> None:
    """Read in a thread, since Windows cannot wait on a pipe with a time limit."""

    def read() -> None:
        with pipe:
            for line in pipe:
                if message := _parse(line):
                    on_message(message)
        at_end()

    threading.Thread(target=read, daemon=True).start()
