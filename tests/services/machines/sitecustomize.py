"""Make the service's processes meet another machine. Python runs this as it starts, if it is on PYTHONPATH.

Each file in the folder that MACHINE_QUIRKS names turns on the quirk of its name, for processes that start from then on.
"""

import os
import select
import signal
import stat
import sys
import time
from pathlib import Path

QUIRKS = Path(os.environ["MACHINE_QUIRKS"])
IS_JOB_PROCESS = "tastemix.worker.child" in sys.orig_argv
IS_WORKER = "tastemix.worker.main" in sys.orig_argv


def before_importing(name, action):
    class Finder:
        @staticmethod
        def find_spec(wanted, *_):
            if wanted == name:
                action()

    sys.meta_path.insert(0, Finder)


def like_windows():
    for name in ("nice", "fork", "setsid", "setpgid", "killpg", "mkfifo", "sched_getaffinity", "getloadavg"):
        delattr(os, name)
    os.process_cpu_count = os.cpu_count  # Python makes it so wherever there is no sched_getaffinity.
    for name in ("SIGSTOP", "SIGALRM", "SIGUSR1", "SIGUSR2", "alarm", "pthread_kill"):
        delattr(signal, name)
    for name in ("poll", "epoll"):
        delattr(select, name)
    sys.modules["uvloop"] = None
    real_select = select.select
    real_kill = os.kill

    def select_on_sockets(readers, *rest):
        for reader in readers:
            if not stat.S_ISSOCK(os.fstat(reader if isinstance(reader, int) else reader.fileno()).st_mode):
                raise OSError("An operation was attempted on something that is not a socket.")
        return real_select(readers, *rest)

    def kill_outright(pid, number):
        real_kill(pid, 9 if number else 0)

    def hang_on_a_piped_input():
        """The real hang needs a thread to be reading the pipe, as one is in a job's process."""
        if IS_JOB_PROCESS and stat.S_ISFIFO(os.fstat(0).st_mode):
            time.sleep(3600)

    select.select = staticmethod(select_on_sockets)  # Like the built-in, it must not become a method.
    if IS_WORKER:
        os.kill = kill_outright
    before_importing("numpy", hang_on_a_piped_input)


def broken_torch():
    def fail():
        raise OSError("Error loading c10.dll")

    before_importing("torch._C", fail)


def hanging_torch():
    before_importing("torch._C", lambda: time.sleep(3600))


def crashing_worker():
    if IS_WORKER:
        os._exit(7)


def gpu_fault():
    """Every fit in this one process fails, as it would after an illegal access."""
    if IS_JOB_PROCESS:
        import torch

        def fail(_):
            raise torch.AcceleratorError("CUDA error: an illegal memory access was encountered")

        (QUIRKS / "gpu_fault").unlink()
        torch.manual_seed = fail


for quirk in QUIRKS.iterdir():
    globals()[quirk.name]()
