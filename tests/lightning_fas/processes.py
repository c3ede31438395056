"""Commands in processes of their own, forked from one that has already imported torch."""

import multiprocessing
import os
import signal
import socket
import tempfile
from functools import partial
from pathlib import Path

import torch

from lightning_fas.cli import main
from lightning_fas.reporting import report

SERVER = multiprocessing.get_context("forkserver")
SERVER.set_forkserver_preload([__name__, "lightning_fas.cli.protocol"])
LOOPBACK = {"MASTER_ADDR": "127.0.0.1", "GLOO_SOCKET_IFNAME": "lo"}


class Command:
    """Runs `args` with more environment variables, after `patch()` if there is one."""

    def __init__(self, args, patch=None, **variables):
        self.log = tempfile.TemporaryDirectory()
        variables = {name: str(value) for name, value in (os.environ | variables).items()}
        call = (list(map(str, args)), patch, variables, self.log.name)
        self.process = SERVER.Process(target=_run, args=call)
        self.process.start()

    def read(self, stream):
        file = Path(self.log.name, str(stream))
        return file.read_text() if file.exists() else ""

    def wait(self, code=0):
        self.process.join(120)
        self.process.kill()
        self.out, self.err = self.read(1), self.read(2)
        self.log.cleanup()
        assert self.process.exitcode == code and "Traceback" not in self.err, self.err
        return self


def _run(args, patch, variables, log):
    for stream in (1, 2):
        os.dup2(os.open(f"{log}/{stream}", os.O_WRONLY | os.O_CREAT), stream)
    os.environ.clear()
    os.environ.update(variables, OMP_NUM_THREADS="1")
    multiprocessing.set_start_method(None, force=True)
    torch.set_num_threads(1)
    report.write_report = lambda _: None  # Drawing is slow, and tested elsewhere.
    if patch:
        patch()
    raise SystemExit(main(args))


def signal_before_writing(pattern, number):
    """Send the signal when a file is written under its temporary name, and not yet renamed."""
    rename = Path.replace

    def replace(self, path):
        if path.match(pattern):
            os.kill(os.getpid(), number)
        return rename(self, path)

    Path.replace = replace


def stop_at(pattern, number, args, **variables):
    command = Command(args, partial(signal_before_writing, pattern, number), **variables)
    return command.wait(-number if number == signal.SIGKILL else 128 + number)


def launched(launcher, nodes=2):
    """The environments that `launcher` gives two ranks, on one node or on two."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        common = LOOPBACK | {"MASTER_PORT": server.getsockname()[1]}
    for rank in range(2):
        node, local = (rank, 0) if nodes == 2 else (0, rank)
        torchrun = {"RANK": rank, "LOCAL_RANK": local, "GROUP_RANK": node, "WORLD_SIZE": 2}
        slurm = {"PROCID": rank, "LOCALID": local, "NODEID": node, "NTASKS": 2, "NNODES": nodes}
        slurm |= {"NTASKS_PER_NODE": 2 // nodes, "JOB_NAME": "test", "JOB_ID": 1}
        own = {
            "torchrun": torchrun | {"TORCHELASTIC_RUN_ID": "test"},
            "slurm": {f"SLURM_{name}": value for name, value in slurm.items()},
            "by hand": {"NODE_RANK": node},
        }
        yield common | own[launcher]
