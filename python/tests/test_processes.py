"""Threads, forks, pickles and Dask."""

import multiprocessing
import os
import pickle
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from against_numpy import assert_same

import stridefuse as sf

X = np.linspace(-3, 3, 600_000, dtype=np.float32).reshape(-1, 100)


@sf.jit(threads=2)
def standardize(x, eps=1e-5):
    return (x - x.mean(-1, keepdims=True)) / (x.std(-1, keepdims=True) + eps)


def triple(x):
    return x * 3


def test_pickles():
    for function in (standardize, sf.jit(triple)):
        assert_same(pickle.loads(pickle.dumps(function))(X), function(X))
    graph = sf.Graph.parse(
        "x = input f32[]\ni = iota(length=n, dtype=f32)\ny = add(x, i)\noutput y"
    )
    assert str(pickle.loads(pickle.dumps(graph))) == str(graph)
    program = pickle.loads(pickle.dumps(graph.compile(backend="cranelift", dims={"n": 3})))
    assert program(x=1)["y"].tolist() == [1, 2, 3]


def test_many_threads_call_one_function():
    function, expected = sf.jit(standardize.__wrapped__), standardize(X)
    with ThreadPoolExecutor(8) as pool:
        for rows, result in pool.map(lambda n: (n, function(X[:n])), [*range(1, 600)] * 2):
            assert np.array_equal(result, expected[:rows])


def test_the_gil_is_released():
    """With no switches by time, the other thread can only run while this one is in the call."""
    function, started, seen = sf.jit(lambda x: np.sin(x).sum()), threading.Event(), []
    long = np.broadcast_to(X, (200, *X.shape))
    function(long)
    other = threading.Thread(target=lambda: started.wait() and seen.append(True))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        other.start()
        started.set()
        assert not seen
        assert any(function(long) is not None and seen for _ in range(10_000))
    finally:
        sys.setswitchinterval(interval)
        other.join()


def child(rows, expected):
    sys.exit(not np.array_equal(standardize(X[:rows]), expected[:rows]))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="it forks")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_works_though_its_parent_was_in_a_call():
    expected, done = standardize(X), threading.Event()

    def keep_planning():
        for rows in range(10**9):
            if done.is_set():
                return
            standardize(X[: 1 + rows % 5000])

    other = threading.Thread(target=keep_planning)
    other.start()
    try:
        for rows in range(5980, 6000):
            process = multiprocessing.get_context("fork").Process(
                target=child, args=(rows, expected), daemon=True
            )
            process.start()
            process.join(60)
            assert process.exitcode == 0
    finally:
        done.set()
        other.join()


FORKS = """
import logging, os, signal, threading, time

# Hooks run in reverse, so this one lets other threads in after the package's own, as logging's may.
os.register_at_fork(before=lambda: time.sleep(0.002))
import numpy as np, stridefuse as sf

function, x, done = sf.jit(lambda x: np.sin(x).sum(), threads=1), np.ones(2_000_000), threading.Event()
expected = function(x)

def keep_calling():
    while not done.is_set():
        function(x)

def fork(depth):
    if pid := os.fork():
        return os.waitpid(pid, 0)[1] == 0
    signal.alarm(60)
    os._exit(not (function(x) == expected and (depth == 0 or fork(depth - 1))))

threading.Thread(target=keep_calling, daemon=True).start()
assert all(fork(1) for _ in range(10))
done.set()
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="it forks")
def test_a_child_can_fork_though_a_call_started_while_its_parent_forked():
    subprocess.run([sys.executable, "-W", "ignore", "-c", FORKS], check=True, timeout=300)


SCRIPT = """
import dask.array as da, numpy as np, os, stridefuse as sf
from distributed import Client

@sf.jit(threads=1)
def centre(x):
    return x - x.mean(axis=-1, keepdims=True)

program = sf.Graph.parse("x = input f64[r, c]\\ny = neg(x)\\noutput y").compile()

if __name__ == "__main__":
    x = np.arange(7000.0).reshape(-1, 7)
    with Client(n_workers=2, threads_per_worker=1, dashboard_address=None) as client:
        assert len(set(client.run(os.getpid).values()) - {os.getpid()}) == 2
        blocks = da.from_array(x, chunks=(300, 7)).map_blocks(centre)
        y = blocks.map_blocks(lambda block: program(x=block)["y"]).compute()
    assert np.array_equal(y, x.mean(-1, keepdims=True) - x)
"""


def test_dask_on_two_processes():
    """With `-c`, the workers cannot import what it defines, as is so for a notebook."""
    subprocess.run([sys.executable, "-c", SCRIPT], check=True, timeout=300)


def test_it_needs_numpy_alone():
    code = """
import sys
sys.modules.update(torch=None, ml_dtypes=None)
import numpy as np, stridefuse as sf
assert sf.jit(lambda x: x + 1)(np.ones(2)).tolist() == [2, 2]
try:
    sf.Graph.parse("x = input f32[]\\ny = cast(x, to=bf16)\\noutput y").compile()(x=1)
except TypeError as error:
    sys.exit("ml_dtypes" not in str(error))
sys.exit(1)
"""
    subprocess.run([sys.executable, "-c", code], check=True)
