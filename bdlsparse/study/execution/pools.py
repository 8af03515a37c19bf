"""Where jobs run: in this process, in child processes, or on a Dask cluster."""

import concurrent.futures
import math
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any

import torch

from ..runs import Run
from .worker import Worker

Job = Run | tuple[Run, ...]
Slot = Callable[[Job], Future[str | None]]  # starts one job; a pool is a list of them

# More than any study has ready at once: Dask, not we, decides what runs where.
DASK_SLOTS = 10_000
RUNS_A_GPU = 4  # one ResNet20 does not fill a card, but each run needs a core to feed it
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")


def default_workers(device: str) -> int:
    import joblib

    cores = joblib.cpu_count(only_physical_cores=True)  # it heeds the limits of containers and Slurm
    if not device.startswith("cuda"):
        return cores
    gpus = max(1, torch.cuda.device_count()) if device == "cuda" else 1
    return gpus * max(1, min(RUNS_A_GPU, cores // gpus))


def this_process(worker: Worker) -> list[Slot]:
    def run_now(job: Job) -> Future[str | None]:
        future: Future[str | None] = Future()
        future.set_result(worker.attempt(job))
        return future

    return [run_now]


@contextmanager
def child_processes(worker: Worker, count: int) -> Iterator[list[Slot]]:
    # Unlike multiprocessing, loky works from a notebook and from a script without a __main__ guard.
    from joblib.externals.loky import ProcessPoolExecutor

    def slot(executor: Any, device: str) -> Slot:
        return lambda job: executor.submit(replace(worker, device=device, data=None).attempt, job)

    with ExitStack() as stack:
        slots = []
        for index in range(count):
            executor = ProcessPoolExecutor(
                1, initializer=_prepare_child, initargs=(os.getpid(),), env=ONE_THREAD
            )
            stack.callback(executor.shutdown, kill_workers=True)
            executor.submit(int)  # starts the process now, so that it imports while the data are written
            device = f"cuda:{index % torch.cuda.device_count()}" if worker.device == "cuda" else worker.device
            slots.append(slot(executor, device))
        yield slots


def _prepare_child(parent: int) -> None:
    from joblib.externals.loky import process_executor

    # loky would take loading the data for a memory leak, and restart the worker. It has no public switch.
    process_executor._MAX_MEMORY_LEAK_SIZE = math.inf
    _follow_parent(parent)


def _follow_parent(parent: int) -> None:
    """Leave Ctrl-C to the parent, and exit if it is killed outright."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    if os.name == "posix":
        threading.Thread(target=watch, daemon=True).start()


@contextmanager
def _client_of(scheduler: Any) -> Iterator[Any]:
    """`scheduler` is an address, or a Client, which stays open."""
    try:
        from distributed import Client
    except ImportError as error:
        raise ImportError(
            'A scheduler needs Dask. Install it with: pip install "dask[distributed]"'
        ) from error

    if not isinstance(scheduler, str):
        yield scheduler
        return
    try:
        client = Client(scheduler, set_as_default=False, timeout=15)
    except OSError as error:
        raise ConnectionError(
            f"No Dask scheduler answers at {scheduler}. Start one with `dask scheduler`, or leave "
            "scheduler unset to run on this machine."
        ) from error
    with client:
        yield client


@contextmanager
def dask_cluster(worker: Worker, scheduler: Any) -> Iterator[list[Slot]]:
    with _client_of(scheduler) as client:
        executor = client.get_executor(pure=False)
        remote = replace(worker, data=None)
        try:
            yield [lambda job: executor.submit(_alone_in_process, remote, job)] * DASK_SLOTS
        finally:
            executor.shutdown(wait=False)


def has_gpu(scheduler: Any = None) -> bool:
    """Whether this machine has one or, given a scheduler, the first of its workers to answer."""
    if scheduler is None:
        return torch.cuda.is_available()
    with _client_of(scheduler) as client:
        return client.submit(has_gpu, pure=False).result()


_PROCESS_LOCK = threading.Lock()


def _alone_in_process(worker: Worker, job: Job) -> str | None:
    # Threads of one Dask worker would share PyTorch's random state, and spoil each other's runs.
    with _PROCESS_LOCK:
        return worker.attempt(job)


def first_finished(futures: Any) -> set[Future[str | None]]:
    """Those that are done within a second, so that a progress bar keeps ticking."""
    return concurrent.futures.wait(futures, timeout=1, return_when=concurrent.futures.FIRST_COMPLETED).done
