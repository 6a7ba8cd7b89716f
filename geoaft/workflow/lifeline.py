"""Jobs that end with their run, whether it is interrupted or killed.

A local run holds a file lock, which the system frees however the run ends. Each job waits for it.
"""

import atexit
import os
import signal
import threading
from functools import cache
from tempfile import TemporaryDirectory
from typing import NoReturn

from filelock import FileLock

_PATH = "GEOAFT_LIFELINE"
interrupted = threading.Event()


@cache
def hold() -> None:
    """In a run, before its jobs start. Ctrl-C and `kill` then stop them at once."""
    folder = TemporaryDirectory(prefix="geoaft-")
    atexit.register(folder.cleanup)
    lock = FileLock(f"{folder.name}/lifeline")
    lock.acquire()
    os.environ[_PATH] = lock.lock_file

    def stop(*_: object) -> NoReturn:
        interrupted.set()
        lock.release()
        raise KeyboardInterrupt

    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGINT, stop)
        signal.signal(signal.SIGTERM, stop)


def is_held() -> bool:
    """In a job: whether its run is a local one."""
    return _PATH in os.environ


def follow() -> None:
    """In a job. Whatever it was writing is not in place yet, so it may stop at any point."""

    def wait(path: str) -> NoReturn:
        with FileLock(path):
            os._exit(1)

    if path := os.environ.get(_PATH):
        threading.Thread(target=wait, args=(path,), daemon=True).start()
