import io
import os
import signal
import subprocess
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import mercer
from mercer.runtime import threads


def python(code, **environment):
    command = [sys.executable, "-c", textwrap.dedent(code)]
    return subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, env=os.environ | environment
    )


def test_calls_from_several_threads_agree_and_leave_blas_as_it_was(engine, rng):
    x, y = rng.normal(size=(2, 700, 5))
    expected, before = mercer.mmd2(x, y), threadpool_info()
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(lambda _: mercer.mmd2(x, y), range(12))) == {expected}
    assert threadpool_info() == before


def test_one_thread_can_start_a_hold_on_blas_and_another_end_it():
    def blas_threads():
        return [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]

    before, hold = blas_threads(), threads.single_blas_thread()
    hold.__enter__()
    assert set(blas_threads()) == {1}
    with ThreadPoolExecutor(1) as pool:
        pool.submit(hold.__exit__, None, None, None).result()
    assert blas_threads() == before


def test_the_thread_count_follows_the_usual_settings(monkeypatch):
    with threadpool_limits(1):
        assert threads.thread_count() == 1
    with monkeypatch.context() as patch:
        patch.setattr(os, "sched_getaffinity", lambda _: {0}, raising=False)
        assert threads.thread_count() == 1
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert threads.thread_count() == 1


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_computes_the_same():
    code = """
        import multiprocessing, numpy, mercer
        x, y = numpy.random.rand(2, 1500, 3)
        first = mercer.mmd2(x, y)
        with multiprocessing.get_context("fork").Pool(2) as pool:
            print(pool.starmap_async(mercer.mmd2, [(x, y)] * 2).get(100) == [first] * 2)
    """
    with python(code) as child:
        assert child.stdout.read() == "True\n"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_child_forked_amid_another_threads_work_gets_its_blas_threads_back():
    code = """
        import os, signal, threading, numpy, mercer
        from threadpoolctl import threadpool_info, threadpool_limits
        from mercer.runtime import threads
        threadpool_limits(2)
        before, busy = threadpool_info(), threading.Event()
        def work():
            with threads.single_blas_thread(), threads._lock():
                busy.set()
                threading.Event().wait()
        threading.Thread(target=work, daemon=True).start()
        busy.wait()
        if os.fork() == 0:
            signal.alarm(100)
            mercer.mmd2(*numpy.random.rand(2, 500, 3))
            print(threadpool_info() == before, flush=True)
            os._exit(0)
        os.wait()
    """
    with python(code) as child:
        assert child.stdout.read() == "True\n"


@pytest.mark.parametrize(
    ("tasks", "cost", "stays"), [(9, 100, True), (1, 1e9, True), (9, 1e9, False), (9, None, False)]
)
def test_small_work_stays_on_the_calling_thread(tasks, cost, stays, monkeypatch):
    monkeypatch.setattr(threads, "thread_count", lambda: 2)
    used = set(threads.run(lambda _: threading.get_ident(), range(tasks), cost=cost))
    assert (threading.get_ident() in used) is stays


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
def test_ctrl_c_stops_work_that_would_take_hours():
    code = """
        import signal, numpy, mercer
        signal.signal(signal.SIGINT, signal.default_int_handler)
        def kernel(a, b):
            if len(a) > 100:
                print("working", flush=True)
            return a @ b.T
        mercer.mmd2(*numpy.random.rand(2, 2_000_000, 2), kernel=kernel)
    """
    with python(code) as child:
        child.stdout.readline()
        child.send_signal(signal.SIGINT)
        child.communicate(timeout=60)
    assert child.returncode == -signal.SIGINT


def test_it_compiles_with_no_c_compiler_and_nowhere_to_write(tmp_path):
    (tmp_path / "file").touch()
    nowhere = str(tmp_path / "file" / "folder")
    code = """
        import numpy, mercer
        from mercer.engine import tiles
        x, y = numpy.random.rand(2, 50, 3)
        plain, tiles.COMPILE_FROM = mercer.mmd2(x, y), 0
        print(abs(mercer.mmd2(x, y) - plain) < 1e-12)
    """
    with python(code, PATH="", HOME=nowhere, XDG_CACHE_HOME=nowhere) as child:
        assert child.stdout.read() == "True\n"


@pytest.mark.parametrize("terminal", [True, False])
def test_long_work_shows_a_bar_only_on_a_terminal(terminal, monkeypatch):
    stream = io.StringIO()
    stream.isatty = lambda: terminal
    monkeypatch.setattr(sys, "stderr", stream)
    assert list(threads.run(abs, range(9))) == list(range(9))
    assert stream.getvalue() == ""
    monkeypatch.setattr(threads, "QUIET_SECONDS", -1)
    assert list(threads.run(abs, range(9))) == list(range(9))
    assert ("%" in stream.getvalue()) is terminal


def test_closing_unfinished_work_gives_blas_its_threads_back():
    before = threadpool_info()
    results = threads.run(abs, range(100))
    next(results)
    results.close()
    assert threadpool_info() == before
