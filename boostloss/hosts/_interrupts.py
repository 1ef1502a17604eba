"""Keep Ctrl-C a KeyboardInterrupt.

Python raises it in whatever Python code runs next. If a host's compiled code called that code, the
host drops the exception or turns it into an error of its own, which a search takes for a bad fit.
"""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

# Timeouts and job schedulers stop a program by the last two. Windows has no alarm.
_SIGNALS = [
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGALRM") if name in dir(signal)
]


@contextmanager
def keeping_interrupts(*, postponed: bool = False) -> Iterator[None]:
    """If a signal's handler raises inside the block, the block ends with that very exception.

    ``postponed`` lets the block finish first. XGBoost needs that while it builds a
    QuantileDMatrix, as it can crash once it has dropped an exception.
    """
    if threading.current_thread() is not threading.main_thread():  # Signals do not come here.
        yield
        return
    handlers = {number: own for number in _SIGNALS if callable(own := signal.getsignal(number))}
    raised: list[BaseException] = []

    def handle(number: int, frame: FrameType | None) -> None:
        try:
            handlers[signal.Signals(number)](number, frame)
        except BaseException as error:
            raised.append(error)
            if not postponed:
                raise

    try:
        for number in handlers:
            signal.signal(number, handle)
        yield
    finally:
        postponed = False
        for number, handler in handlers.items():
            if signal.getsignal(number) is handle:  # A callback may have set one of its own.
                signal.signal(number, handler)
        if raised:
            raise raised[0] from None
