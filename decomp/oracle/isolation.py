"""Running a candidate in a process of its own, so that a crash or a hang is only a finding.

The worker is a fork where that is safe, since a fork can run any function and starts at once.
Otherwise it is a new interpreter, to which the candidate is pickled.
"""

import contextlib
import contextvars
import faulthandler
import importlib
import io
import math
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import IO, Any, NamedTuple, NoReturn

import cloudpickle
import numpy as np

from decomp.oracle import pytorch
from decomp.oracle.arrays import with_strides
from decomp.oracle.calls import Call, described
from decomp.oracle.candidates import Candidate, Cotangents, Run, as_numpy
from decomp.oracle.findings import DiedError, Fatal
from decomp.oracle.oracles import NoAnswerError, Unsupported

#: The seconds that a call may take, unless the user says otherwise.
TIMEOUT = 30.0
#: Once a kernel has hung, a call gets this many seconds more than ten of its slowest did.
_SHORT_WAIT = 1.0
#: The seconds that a new interpreter has to import what the candidate needs.
_STARTING = 600.0
#: A check gives up after this many crashes of a fork, crashes of a new interpreter, or hangs.
_MOST_FORKS, _MOST_SPAWNS, _MOST_HANGS = 500, 5, 3
#: No worker may inherit the end of a pipe that belongs to another.
_STARTING_ONE = threading.Lock()
_SERVE = "import sys; sys.path[:] = sys.argv[1:]; from {} import serve_stdio; serve_stdio()"


@dataclass(frozen=True)
class _Process:
    """A worker, as its parent sees it."""

    pid: int
    requests: IO[bytes]
    replies: IO[bytes]
    kill: Callable[[], object]
    #: Gives the exit status, or the negative of a signal's number.
    wait: Callable[[], int]
    is_fork: bool


class _Reply(NamedTuple):
    """What a worker says of one call."""

    run: Run
    #: What the results of the call before now hold, if this call changed them.
    overwritten: list[object]
    #: Whether the process can run no more calls, as after an illegal access on a GPU.
    is_broken: bool


class Worker:
    """The process in which a candidate runs. It is started anew after each death."""

    def __init__(
        self, candidate: Candidate, timeout: float, prepare: Callable[[], object] | None
    ) -> None:
        self._candidate, self._timeout, self._prepare = candidate, timeout, prepare
        self._process: _Process | None = None
        self._lock, self._previous, self._slowest = threading.Lock(), Run(), 0.0
        self.deaths: Counter[Fatal] = Counter()
        #: The share that remains of the budget for restarts. Each death uses up a part.
        self._budget = Fraction(1)

    def renew_budget(self) -> None:
        """Shrinking takes more deaths than finding did, and must not inherit an empty budget."""
        self._budget = Fraction(5)

    def run(self, call: Call, cotangents: Cotangents | None, poison: list[int] | None) -> Run:
        """As `Candidate.run`. If the process dies, the run's error is a DiedError."""
        with self._lock:
            if self._budget <= 0:
                raise NoAnswerError("the kernel had crashed or hung too often to go on.")
            request = _dumps((call, cotangents, poison))
            limit = self._limit()
            process = self._process = self._process or self._started()
            start = time.monotonic()
            try:
                reply = _exchange(process, limit, request)
            except DiedError as error:
                self.stop()
                self.deaths[error.kind] += 1
                most = _MOST_FORKS if process.is_fork else _MOST_SPAWNS
                self._budget -= Fraction(1, _MOST_HANGS if error.kind is Fatal.HANG else most)
                return Run(error=error)
            self._slowest = max(self._slowest, time.monotonic() - start)
            assert isinstance(reply, _Reply)
            if reply.overwritten:
                self._previous.returned[:] = reply.overwritten
            if reply.is_broken:
                self.stop()
                self._budget -= Fraction(1, _MOST_SPAWNS)
            self._previous = replace(reply.run, returned=list(reply.run.results))
            return self._previous

    def stop(self) -> None:
        """End the process, if there is one."""
        process, self._process = self._process, None
        if process:
            _end(process)

    def _limit(self) -> float:
        if self.deaths[Fatal.HANG]:
            return min(self._timeout, _SHORT_WAIT + 10 * self._slowest)
        return self._timeout if self._process else 2 * self._timeout  # It may have to compile.

    def _started(self) -> _Process:
        with _STARTING_ONE:
            if _may_fork():
                return _forked(self._candidate)
            try:
                pickled = _dumps((self._prepare, _dumps(self._candidate)))
            except Exception as error:  # A function from ctypes, say, which a fork does inherit.
                if not hasattr(os, "fork"):
                    raise _unsendable(described(error)) from None
                return _forked(self._candidate)
            process = _spawned()
        try:
            if problem := _exchange(process, _STARTING, pickled):
                raise _unsendable(str(problem))
        except BaseException as error:
            _end(process)
            raise _unsendable(str(error)) if isinstance(error, DiedError) else error from None
        return process


@dataclass(frozen=True)
class Isolated(Candidate):
    """A candidate whose calls a worker runs."""

    worker: Worker = field(kw_only=True)

    def run(
        self, call: Call, cotangents: Cotangents | None = None, poison: list[int] | None = None
    ) -> Run:
        """Have the worker run the call."""
        return self.worker.run(call, cotangents, poison)


@contextlib.contextmanager
def isolated(
    candidate: Candidate, timeout: float, prepare: Callable[[], object] | None = None
) -> Iterator[Isolated]:
    """`candidate`, in a worker that ends with the block. One that is no fork calls `prepare`."""
    worker = Worker(candidate, timeout, prepare)
    try:
        yield Isolated(**vars(candidate), worker=worker)
    finally:
        worker.stop()


def _unsendable(why: str) -> ValueError:
    return ValueError(
        f"check: the kernel cannot be loaded in a process of its own ({why}). Define it in a "
        "module that can be imported, or check it with isolate=False or --no-isolate."
    )


def _may_fork() -> bool:
    """A fork has none of its parent's threads, which CUDA and JAX cannot do without."""
    has_threads = pytorch.has_gpu() or not sys.modules.keys().isdisjoint({"jax", "cupy"})
    return sys.platform == "linux" and not has_threads


def _forked(candidate: Candidate) -> _Process:
    (asked, asking), (answered, answering) = os.pipe(), os.pipe()

    def fork() -> int:
        if pid := os.fork():
            return pid
        try:
            os.close(asking)
            os.close(answered)
            _serve(candidate, open(asked, "rb"), open(answering, "wb"))  # noqa: SIM115
        finally:
            os._exit(1)

    _flush()
    # OpenMP would wait for ever for the team of a thread that has used it, so a new thread forks.
    with warnings.catch_warnings(action="ignore"), ThreadPoolExecutor(1) as thread:
        pid = thread.submit(contextvars.copy_context().run, fork).result()
    os.close(asked)
    os.close(answering)
    status: list[int] = []

    def wait() -> int:
        status.extend([] if status else [os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])])
        return status[0]

    def kill() -> None:
        if not status:
            os.kill(pid, signal.SIGKILL)

    return _Process(pid, open(asking, "wb"), open(answered, "rb"), kill, wait, True)


def _spawned() -> _Process:
    command = [sys.executable, "-c", _SERVE.format(__name__), *map(str, sys.path)]
    child = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    assert child.stdin and child.stdout
    return _Process(child.pid, child.stdin, child.stdout, child.kill, child.wait, False)


def _end(process: _Process) -> None:
    process.kill()
    if os.name == "posix":  # Whatever the kernel has started goes with it.
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    for pipe in (process.requests, process.replies):
        with contextlib.suppress(OSError):
            pipe.close()


def _exchange(process: _Process, limit: float, request: bytes) -> object:
    """Send a request and wait for the reply, for at most `limit` seconds."""
    deadline, timer = time.monotonic() + limit, threading.Timer(limit, process.kill)
    timer.start()
    try:
        try:
            _send(process.requests, (limit, request))
            reply = pickle.load(process.replies)
        except (EOFError, OSError, pickle.UnpicklingError):
            status = process.wait()
        else:
            if time.monotonic() < deadline:
                return reply
    finally:
        timer.cancel()
    if time.monotonic() >= deadline:
        raise DiedError(
            Fatal.HANG, f"none within {limit:.3g} s. If it is only slow, raise timeout."
        )
    if status >= 0:
        raise DiedError(Fatal.CRASH, f"its process exited with status {status}")
    names = {int(x): x.name for x in signal.Signals}
    name = f"{names.get(-status, -status)} ({signal.strsignal(-status)})"
    raise DiedError(Fatal.CRASH, f"its process was ended by {name}")


def _send(pipe: IO[bytes], message: object) -> None:
    pickle.dump(message, pipe)
    pipe.flush()


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """NumPy would drop the strides of an array that has gaps."""

    def reducer_override(self, x: object) -> object:
        if type(x) is np.ndarray and not x.flags.forc:
            return with_strides, (np.array(x, order="C"), x.strides)
        return super().reducer_override(x)


def _dumps(x: object) -> bytes:
    _Pickler(contents := io.BytesIO(), protocol=4).dump(x)
    return contents.getvalue()


def serve_stdio() -> NoReturn:
    """The main function of a worker that is a new interpreter."""
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    try:
        prepare, pickled = pickle.loads(pickle.load(requests)[1])
        if prepare:
            prepare()
        candidate = pickle.loads(pickled)
    except Exception as error:
        _send(replies, described(error))
        os._exit(1)
    _send(replies, None)
    _serve(candidate, requests, replies)


def _serve(candidate: Candidate, requests: IO[bytes], replies: IO[bytes]) -> NoReturn:
    """Run calls until the parent ends this process, or is gone."""
    faulthandler.disable()
    os.dup2(2, 1)  # Whatever C prints must stay out of a report on stdout.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if is_posix := os.name == "posix":
        resource = importlib.import_module("resource")
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        os.setsid()
        os.register_at_fork(after_in_child=replies.close)  # Or a crash would not close the pipe.
    previous = Run()
    while True:
        try:
            limit, request = pickle.load(requests)
        except EOFError:
            os._exit(0)
        if is_posix:  # If the parent is killed, nothing else would end a hang.
            signal.alarm(math.ceil(limit) + 10)
        run = candidate.run(*pickle.loads(request))
        if is_posix:
            signal.alarm(0)
        overwritten = [] if previous.is_intact() else list(map(as_numpy, previous.returned))
        is_broken = bool(run.error or run.backward_error) and pytorch.has_lost_its_gpu()
        _flush()
        _send(replies, _Reply(_portable_run(run), list(map(_portable, overwritten)), is_broken))
        previous = run


def _flush() -> None:
    for stream in filter(None, (sys.stdout, sys.stderr)):
        stream.flush()


@dataclass(frozen=True)
class _StandIn:
    """It unpickles as an object whose class has the name of one that might not unpickle."""

    name: str
    base: type
    args: tuple[str, ...] = ()

    def __reduce__(self) -> tuple[object, ...]:
        return _instance, (self.name, self.base, self.args)


def _instance(name: str, base: type, args: tuple[str, ...]) -> object:
    return type(name, (base,), {})(*args)


def _portable(x: object) -> object:
    """Of what is not plain data, a judge asks only for the class's name and an error's text."""
    if isinstance(x, BaseException):
        base = Unsupported if isinstance(x, Unsupported) else Exception
        return _StandIn(type(x).__name__, base, (str(x),))
    if isinstance(x, np.ndarray):
        return np.empty(x.shape, object) if x.dtype.hasobject else x
    is_plain = x is None or type(x) in (bool, int, float, complex, str) or isinstance(x, np.dtype)
    return x if is_plain else _StandIn(type(x).__name__, object)


def _portable_run(run: Run) -> Run:
    errors: dict[str, Any] = {k: _portable(x) for k, x in vars(run).items() if k.endswith("error")}
    return replace(run, results=list(map(_portable, run.results)), returned=[], **errors)
