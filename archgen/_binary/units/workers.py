"""Examine every member of a walk, on every core once there is enough to do."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from archgen._base.errors import CannotTellError
from archgen._binary.archives.walk import Member

if TYPE_CHECKING:
    from concurrent.futures import Executor, Future

Progress = Callable[[int, int], None]  # work done, work in all

_T = TypeVar("_T")
_MOST_WORKERS = 8
_WORTH_WORKERS = 64 << 20  # beside the largest member
_BATCH_BYTES, _BATCH_MEMBERS = 8 << 20, 64
_BATCHES_AHEAD = 4  # for each worker: members of a stream wait on disk, so the walk must not run far ahead


class Workers(NamedTuple):
    """How a long job is run."""

    progress: Progress | None = None
    processes: bool = False  # a new process imports the caller's main module, so a library must not start one


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def examine_all(members: Iterable[Member], examine: Callable[[Member], _T], workers: Workers) -> list[_T]:
    """In the walk's order. `examine` and its results travel between processes, so they must pickle."""
    members = iter(members)
    first: list[Member] = []
    total = largest = 0
    for member in members:
        first.append(member)
        total += member.size
        largest = max(largest, member.size)
        if total - largest > _WORTH_WORKERS and core_count() > 1:
            return list(_in_parallel(chain(_drained(first), members), examine, workers))
    return [examine(member) for member in _drained(first)]


def _drained(members: list[Member]) -> Iterator[Member]:
    """Take the members out of the list one by one: each holds a buffer or a temporary file while it lives."""
    members.reverse()
    while members:
        yield members.pop()


def _in_parallel(
    members: Iterator[Member], examine: Callable[[Member], _T], workers: Workers
) -> Iterator[_T]:
    from concurrent.futures import FIRST_COMPLETED, wait

    worker_count = min(_MOST_WORKERS, core_count())
    running: dict[Future[list[_T]], list[Member]] = {}
    in_order: deque[Future[list[_T]]] = deque()
    done = total = 0

    def finished_results(most_running: int) -> Iterator[_T]:
        """Wait until at most so many batches are running, and give the results that are next in order."""
        nonlocal done
        while len(running) > most_running:
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                done += sum(member.size for member in running.pop(future))
            if workers.progress:
                workers.progress(done, total)
        while in_order and in_order[0].done():
            yield from in_order.popleft().result()

    with _pool(worker_count, workers.processes) as pool:
        for batch in _batches(members):
            total += sum(member.size for member in batch)
            in_order.append(pool.submit(partial(_examine_batch, examine), batch))
            running[in_order[-1]] = batch
            yield from finished_results(worker_count * _BATCHES_AHEAD)
        yield from finished_results(0)


def _batches(members: Iterator[Member]) -> Iterator[list[Member]]:
    batch: list[Member] = []
    size = 0
    for member in members:
        batch.append(member)
        size += member.size
        if size >= _BATCH_BYTES or len(batch) >= _BATCH_MEMBERS:
            yield batch
            batch = []
            size = 0
    yield batch


def _examine_batch(examine: Callable[[Member], _T], batch: list[Member]) -> list[_T]:
    return [examine(member) for member in batch]


@contextmanager
def _pool(worker_count: int, processes: bool) -> Iterator["Executor"]:
    import multiprocessing
    from concurrent.futures import BrokenExecutor, ProcessPoolExecutor, ThreadPoolExecutor

    pool: Executor = ThreadPoolExecutor(worker_count)
    if processes:
        with suppress(OSError, NotImplementedError):  # some sandboxes have no semaphores
            pool = ProcessPoolExecutor(worker_count, multiprocessing.get_context("spawn"), _follow_the_parent)
    try:
        yield pool
    except BrokenExecutor:
        raise CannotTellError("a worker process was killed", hint="is the machine short of memory?") from None
    except BaseException:
        if processes:
            for worker in multiprocessing.active_children():
                worker.terminate()
        raise
    finally:
        pool.shutdown(cancel_futures=True)


def _follow_the_parent() -> None:
    """The parent answers Ctrl-C. If it is killed, a worker would otherwise wait for work for ever."""
    import gc
    import multiprocessing
    import signal
    import threading

    def wait_and_end() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    gc.set_threshold(50_000)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=wait_and_end, daemon=True).start()
