"""Assertions about what happens, or does not, as time passes."""

import time

INTERVAL = 0.05


def eventually(check, timeout=20):
    """Call `check` until it returns something true, and return that.

    An AssertionError counts as "not yet", and is shown if time runs out.
    """
    __tracebackhide__ = True
    deadline = time.monotonic() + timeout
    while True:
        failure = None
        try:
            if result := check():
                return result
        except AssertionError as error:
            failure = error
        if time.monotonic() > deadline:
            raise AssertionError(f"did not happen within {timeout} s") from failure
        time.sleep(INTERVAL)


def never(check, seconds=2):
    """Fail if `check` returns something true at any time during the next `seconds`."""
    __tracebackhide__ = True
    deadline = time.monotonic() + seconds
    while not (result := check()):
        if time.monotonic() > deadline:
            return
        time.sleep(INTERVAL)
    raise AssertionError(f"happened after all: {result!r}")
