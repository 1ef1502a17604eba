"""Keep Ctrl-C a KeyboardInterrupt.

Python raises it in whatever Python code runs next. If a host's compiled code called that code, the
host drops the exception or turns it into an error of its own, which a search takes for a bad fit.
Python itself drops it inside a ``__del__``.
"""

import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType

# Timeouts and job schedulers stop a program by the last two. Windows has no alarm.
_SIGNALS = [
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGALRM") if name in dir(signal)
]


@contextmanager
def keeping_interrupts(*, postponed: bool = False) -> Iterator[None]:
    """If a signal's handler raises inside the block, the block ends with that very exception.

    ``postponed`` lets the block finish first. An exception while XGBoost builds a QuantileDMatrix,
    or CatBoost a Pool, can end the process.
    """
    if threading.current_thread() is not threading.main_thread():  # Signals do not come here.
        yield
        return
    handlers = {number: old for number in _SIGNALS if callable(old := signal.getsignal(number))}
    raised: list[BaseException] = []

    def handle(number: int, frame: FrameType | None) -> None:
        try:
            handlers[signal.Signals(number)](number, frame)
        except BaseException as error:
            raised.append(error)
            if not postponed:
                raise

    def restore(number: signal.Signals) -> None:
        if signal.getsignal(number) is handle:  # A callback may have set one of its own.
            signal.signal(number, handlers[number])

    try:
        with ExitStack() as stack:
            for number in handlers:
                stack.callback(restore, number)
                signal.signal(number, handle)
            try:
                yield
            finally:
                postponed = True  # An exception now would leave `handle` installed.
    finally:
        postponed = False
        if raised:
            raise raised[0] from None
