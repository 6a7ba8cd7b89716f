"""Runs one command, and leaves none of its processes behind: `supervisor.py SECONDS PROGRAM ...`.

It ends the command when its own input closes, which it does however the job ends. It is a small
process apart, since a child's peak memory starts from its parent's. It prints the command's fault,
seconds and peak bytes as JSON, and the command's own output goes to its standard error.
"""

import json
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from select import select


def supervise(seconds: float, arguments: list[str]) -> dict[str, object]:
    start, timed_out = time.monotonic(), threading.Event()
    try:
        child = subprocess.Popen(
            arguments, stdin=subprocess.DEVNULL, stdout=sys.stderr, process_group=0
        )
    except OSError as error:
        return {"fault": f"could not start ({error.strerror}: {arguments[0]})"}

    def stop() -> None:
        with suppress(ProcessLookupError, PermissionError):  # it has ended already
            os.killpg(child.pid, signal.SIGKILL)

    def watch() -> None:
        if not select([0], [], [], seconds)[0]:
            timed_out.set()
        stop()

    threading.Thread(target=watch, daemon=True).start()
    signal.signal(signal.SIGTERM, lambda *_: stop())
    _, status, usage = os.wait4(child.pid, 0)
    elapsed, code, fault = time.monotonic() - start, os.waitstatus_to_exitcode(status), None
    stop()
    if code and timed_out.is_set():
        fault = f"was stopped at its limit of {seconds / 60:g} minutes (`resources.minutes`)"
    elif code:
        fault = f"exited with status {code}" if code > 0 else f"was killed by signal {-code}"
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return {"fault": fault, "seconds": elapsed, "peak_bytes": peak}


if __name__ == "__main__":
    with suppress(BrokenPipeError):
        os.write(1, json.dumps(supervise(float(sys.argv[1]), sys.argv[2:])).encode())
