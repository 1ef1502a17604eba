"""Threads change no result, obey every limit, and survive a fork."""

import multiprocessing
import pickle
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import lightgbm
import numpy as np
import pytest
import xgboost
from joblib import cpu_count
from numpy.testing import assert_array_equal
from support import run_python, window

from boostloss import ProperLoss, beta_objective, objective
from boostloss.boosting.kernels.threads import map_blocks, own_team
from boostloss.boosting.objective import _TRAINING_CLASSES
from boostloss.callers.boosters import find_call

pytestmark = pytest.mark.skipif(cpu_count() < 2, reason="needs two cores")

ROWS = 400_001
generator = np.random.default_rng(0)
Y, MARGIN = generator.choice([0, 0.25, 1], ROWS), generator.normal(-1, 3, ROWS)


@pytest.fixture(autouse=True)
def no_limit_in_the_environment(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)


def many_rows(obj):
    return np.array(obj(Y, MARGIN, Y + 1))


@pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork:DeprecationWarning")
@pytest.mark.parametrize(
    "method", sorted({"fork", "spawn"} & {*multiprocessing.get_all_start_methods()})
)
def test_same_result_with_threads_concurrent_calls_and_processes(method):
    obj = beta_objective(6, 14, n_threads=2)
    expected = many_rows(beta_objective(6, 14, n_threads=1))
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(many_rows, [obj] * 3))
    with multiprocessing.get_context(method).Pool(1) as pool:
        results.append(pool.apply_async(obj, [Y, MARGIN, Y + 1]).get(60))
    for result in results:
        assert_array_equal(result, expected)
    assert len(pickle.dumps(obj)) < 300


@pytest.mark.parametrize("place", [0, -1])
def test_a_bad_label_is_found_by_any_thread(place):
    y = Y.copy()
    y[place] = 2
    with pytest.raises(ValueError, match="labels"):
        beta_objective(6, 14, n_threads=2)(y, MARGIN)


def test_omega_is_called_by_the_users_thread_alone():
    callers = set()

    def omega(t):
        callers.add(threading.get_ident())
        return window(t)

    assert_array_equal(*(many_rows(objective(ProperLoss(omega), n_threads=n)) for n in (1, 2)))
    assert callers == {threading.get_ident()}


def during_training(way, threads, action):
    """The result of ``action()``, when it is called as the objective would be."""
    X, y, results = MARGIN[:99, None], Y[:99] > 0, []

    def obj(first, second):
        results.append(action())
        return np.float32(y) - 0.5, np.ones(99, np.float32)

    if way == "xgboost.train":
        xgboost.train({"nthread": threads}, xgboost.DMatrix(X, y), 1, obj=obj)
    elif way == "XGBClassifier":
        xgboost.XGBClassifier(n_estimators=1, n_jobs=threads, objective=obj).fit(X, y)
    elif way == "lightgbm.train":
        params = {"objective": obj, "nthreads": threads, "verbose": -1}
        lightgbm.train(params, lightgbm.Dataset(X, y), 1)
    else:
        lightgbm.LGBMClassifier(n_estimators=1, n_jobs=threads, objective=obj, verbose=-1).fit(X, y)
    return results[0]


def _available_team():
    call = find_call()
    return _TRAINING_CLASSES[call.HOST](call.booster).team() if call else own_team()


def blocks_used(n_threads=None):
    return len(map_blocks(lambda block: 0.0, 10**6, n_threads, _available_team))


@pytest.mark.parametrize(
    "way", ["xgboost.train", "XGBClassifier", "lightgbm.train", "LGBMClassifier"]
)
def test_the_hosts_thread_limit_holds_for_the_objective(way):
    assert [during_training(way, threads, blocks_used) for threads in (1, 2)] == [1, 2]
    assert during_training(way, 1, lambda: blocks_used(n_threads=2)) == 1
    assert during_training(way, 2, lambda: blocks_used(n_threads=1)) == 1


def test_a_limit_in_the_environment_holds(monkeypatch):
    assert blocks_used() > 1
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert blocks_used() == 1


@pytest.mark.parametrize("way", ["xgboost.train", "lightgbm.train"])
def test_the_hosts_own_threads_do_the_work(way):
    both = threading.Barrier(2, timeout=30)

    def meet(block):
        both.wait()
        return threading.get_native_id()

    def workers():
        return set(map_blocks(meet, ROWS, None, _available_team))

    first, second = (during_training(way, 2, workers) for _ in range(2))
    assert len(first) == 2
    assert first == second  # Threads of ours would be new each time.
    obj = beta_objective(6, 14)
    one, two = (during_training(way, threads, lambda: many_rows(obj)) for threads in (1, 2))
    assert_array_equal(one, two)
    with pytest.raises(ZeroDivisionError):
        during_training(
            way, 2, lambda: map_blocks(lambda block: 1 / 0, ROWS, None, _available_team)
        )


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_a_forked_process_uses_two_threads_after_its_parent_has_used_the_hosts():
    """XGBoost's own second thread would hang in the child, so the child stays in the objective."""
    printed = run_python(
        "import os, signal, threading, numpy as np, xgboost, boostloss\n"
        "from boostloss.boosting.kernels.threads import host_team, map_blocks\n"
        f"X = np.random.default_rng(0).random(({ROWS}, 1))\n"
        "bare, both = boostloss.beta_objective(6, 14), threading.Barrier(2)\n"
        "def obj(margin, data):\n"
        "    in_parent = bare(margin, data)\n"
        "    if not os.fork():\n"
        "        signal.alarm(30)\n"
        "        team = lambda: host_team('xgboost.core', 2)\n"
        "        met = map_blocks(lambda block: both.wait(), len(X), None, team)\n"
        "        print(len(met), np.array_equal(bare(margin, data), in_parent), flush=True)\n"
        "        os._exit(0)\n"
        "    os.wait()\n"
        "    return in_parent\n"
        "xgboost.train({'nthread': 2, 'base_score': 0},"
        " xgboost.DMatrix(X, X[:, 0] > 0.7), 1, obj=obj)"
    )
    assert printed.split() == ["2", "True"]


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer")
def test_no_interrupt_is_lost_on_the_hosts_threads():
    def interrupt(*_):
        raise TimeoutError

    def interrupted_after(delay):
        try:
            signal.setitimer(signal.ITIMER_REAL, delay)
            for _ in range(2000):
                team.run(lambda: None, 2)
        except TimeoutError:
            return True
        return False

    team = during_training("xgboost.train", 2, _available_team)
    before = signal.signal(signal.SIGALRM, interrupt)
    try:
        assert all(map(interrupted_after, np.linspace(1e-4, 1e-3, 60)))
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)
