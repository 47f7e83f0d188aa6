"""The two promises, judged from the times in a replay's record and not by the engine's rules."""


def early_evictions(attempts, seconds):
    """Every victim is taken to be protected for this long from every preemptor."""
    return sum(each.ended - each.started < seconds for each in attempts if each.preemptor)


def late_starts(attempts):
    """For each start after a time that the pod was told: its cause, or None if none was counted.

    A slip excuses the promises made up to it, and not the one that takes their place.
    """
    for each in attempts:
        broken = [
            next((later.slip for later in each.promises[i:] if later.slip), None)
            for i, promise in enumerate(each.promises)
            if each.started is None or each.started > promise.by
        ]
        if broken:
            yield None if None in broken else "other" if "other" in broken else broken[0]
