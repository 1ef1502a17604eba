"""Ctrl-C is a KeyboardInterrupt, whichever code of ours or of a host's is running."""

import signal
import threading
import time
from functools import partial

import pytest
import xgboost
from host_adapters import HOSTS, LOSS, X, Y, train
from host_settings import estimator

from boostloss import TailoredClassifier
from boostloss.hosts._interrupts import keeping_interrupts

pytestmark = pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="It needs an alarm.")


@pytest.fixture
def alarm():
    """An alarm that acts as Ctrl-C does."""
    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    yield lambda seconds: signal.setitimer(signal.ITIMER_REAL, seconds)
    signal.setitimer(signal.ITIMER_REAL, 0)
    signal.signal(signal.SIGALRM, before)


def fit(host, rounds):
    stumps = estimator(host.name, n_estimators=rounds, max_depth=1)
    return partial(TailoredClassifier(stumps, loss=LOSS).fit, X, Y)


def train_function(host, rounds):
    return partial(train, host, None, host.data(), rounds, **host.evaluated(host.data())[0])


@pytest.mark.parametrize("prepared", [fit, train_function])
@pytest.mark.parametrize("host", HOSTS, ids=lambda host: host.name)
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_at_any_moment_of_a_training(host, prepared, alarm):
    prepared(host, 2)()
    for milliseconds in range(2, 50, 4):
        training = prepared(host, 3000)
        with pytest.raises(KeyboardInterrupt):  # noqa: PT012
            alarm(milliseconds / 1000)
            training()


def test_while_xgboost_reads_the_rows(monkeypatch, alarm):
    """It calls back into Python for them, and drops whatever is raised there."""
    (reader,) = (each for each in xgboost.DataIter.__subclasses__() if "Single" in each.__name__)
    reset = reader.reset

    def interrupted(self):
        signal.raise_signal(signal.SIGALRM)  # A background job ignores SIGINT.
        reset(self)

    monkeypatch.setattr(reader, "reset", interrupted)
    with pytest.raises(KeyboardInterrupt):
        fit(HOSTS[0], 2)()


def test_an_interrupt_that_a_host_drops_or_renames_comes_back(alarm):
    def renaming():
        with keeping_interrupts():
            try:
                alarm(0.001)
                time.sleep(5)
            except KeyboardInterrupt:
                raise RuntimeError("The host's own error") from None

    with pytest.raises(KeyboardInterrupt):
        renaming()
    assert signal.getsignal(signal.SIGALRM) is signal.default_int_handler


def test_other_threads_can_train():
    models = []
    thread = threading.Thread(target=lambda: models.extend(train(host) for host in HOSTS))
    thread.start()
    thread.join()
    assert len(models) == len(HOSTS)
