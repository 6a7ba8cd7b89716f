"""Cells that start with torch already loaded. Loading it takes as long as a small cell trains.

For a local run, the Snakefile starts a server that loads the libraries, and none of GeoAFT's own
training code. `python -m geoaft.workflow.warm JOB ...` hands it a job, which runs in a fork of its
own, so a crash still takes one cell. Where there is no server, as on a cluster, the job runs here.
"""

import gc
import os
import signal
import socket
import sys
import threading
from contextlib import suppress
from typing import NoReturn

_ADDRESS = "GEOAFT_WARM_SOCKET"


def start(device: str, with_models: bool) -> None:
    """Start a server for the jobs of this process. It ends when this process does, however.

    CUDA does not survive a fork, and importing transformers starts it wherever a GPU shows. So a
    server for the CPU is shown no GPU, and one for CUDA leaves that import to its jobs.
    """
    import atexit
    import shutil
    import subprocess
    import tempfile

    folder = tempfile.mkdtemp(prefix="geoaft-")  # only this user can reach the socket
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    address = f"{folder}/socket"
    if sys.platform != "linux" or len(os.fsencode(address)) > 100:
        return  # forking after torch loads is safe only on Linux, and a socket's path is short
    environment = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    if device == "cpu":
        environment["CUDA_VISIBLE_DEVICES"] = ""
    modules = _model_modules() if with_models and device == "cpu" else []
    until_exit, _held = os.pipe()
    with socket.create_server(address, family=socket.AF_UNIX, backlog=4096) as listener:
        call = f"import {__name__}; {__name__}.serve({listener.fileno()}, {modules})"
        subprocess.Popen(
            [sys.executable, "-c", call],
            stdin=until_exit,
            stdout=subprocess.DEVNULL,
            pass_fds=[listener.fileno()],
            env=environment,
            process_group=0,  # out of Ctrl-C's reach: each job ends with its client
        )
    os.environ[_ADDRESS] = address


def _model_modules() -> list[str]:
    """With a few model types loaded, any other takes little time."""
    common = ("bert", "dinov2", "gpt2", "gpt_neox", "llama", "vit")
    automatic = ("modeling", "tokenization", "image_processing")
    return [
        "huggingface_hub.hf_api",
        "peft",
        *(f"transformers.models.auto.{part}_auto" for part in automatic),
        *(f"transformers.models.{name}.modeling_{name}" for name in common),
    ]


def serve(descriptor: int, modules: list[str]) -> None:
    import select
    from importlib import import_module

    gc.disable()
    import numba
    import pydantic.main  # noqa: F401
    import torch  # noqa: F401

    from geoaft.models.integrations.torchao import hide_import_messages

    hide_import_messages()
    for module in modules:
        with suppress(ImportError):  # a job that needs it will say so
            import_module(module)
    numba.njit(lambda: 0)()  # numba sets itself up at its first use
    gc.freeze()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # the kernel then reaps each fork
    listener = socket.socket(fileno=descriptor)
    while sys.stdin not in select.select([listener, sys.stdin], [], [])[0]:
        with listener.accept()[0] as connection:
            if os.fork() == 0:
                listener.close()
                _run_for(connection)
    os._exit(0)


def _run_for(connection: socket.socket) -> NoReturn:
    def stop_with_the_client() -> None:
        connection.recv(1)
        os._exit(1)

    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    message, (output, errors), _, _ = socket.recv_fds(connection, 65536, 2)
    os.dup2(output, 1)
    os.dup2(errors, 2)
    threading.Thread(target=stop_with_the_client, daemon=True).start()
    status = _run_here(os.fsdecode(message).split("\0"))
    connection.sendall(bytes([status]))
    os._exit(status)


def _run_here(arguments: list[str]) -> int:
    from geoaft.workflow import lifeline
    from geoaft.workflow.jobs import main

    lifeline.follow()
    return main(*arguments)


def _run(arguments: list[str]) -> int:
    if _ADDRESS not in os.environ:
        return _run_here(arguments)
    with socket.socket(socket.AF_UNIX) as connection, suppress(ConnectionError):
        connection.connect(os.environ[_ADDRESS])
        socket.send_fds(connection, [os.fsencode("\0".join(arguments))], [1, 2])
        if status := connection.recv(1):
            return status[0]
    print("Error: the job crashed, or was killed", file=sys.stderr)
    return 1


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C ends a job with no traceback
    os._exit(_run(sys.argv[1:]))
