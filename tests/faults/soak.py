"""Mixes the faults at random under churn and teams' jobs, with two replicas, and judges memory."""

import argparse
import itertools
import random
import statistics
import threading
import time
from contextlib import contextmanager, suppress

from tests.builders import node, pod
from tests.faults import teams
from tests.faults.faults import OF_THE_CLUSTER, OF_THE_LEADER, long_outage_while_a_gang_is_evicted
from tests.faults.promises import PromiseChecker
from tests.faults.wave import CLASSES, SHORT_LEASE, Wave, leads, soon
from tests.faults.witness import Witness
from tests.rig import ApiError, ControlPlane, Kubelets, Proxy, Tenure, eventually
from tests.rig.api import Unreachable
from tests.rig.process import mebibytes

OUTAGE = long_outage_while_a_gang_is_evicted.__name__
FAULTS = OF_THE_CLUSTER | OF_THE_LEADER | {OUTAGE: long_outage_while_a_gang_is_evicted}
# In MiB. Thousands of pods pass in a third of a full run, so keeping them would go past this.
MOST_GROWTH = 4


@contextmanager
def churn(api, witness):
    """Thirty pods compete for twenty slots, and ten a second are replaced."""
    slot, stopped = "tenure.test/slot", threading.Event()
    witness.add_nodes(*(node(f"churn-{i}", cpu=0, allocatable={slot: 5}) for i in range(4)))

    def run():
        for name in itertools.cycle(f"churn-{i}" for i in range(30)):
            if stopped.wait(0.1):
                return
            with suppress(ApiError, Unreachable):
                api.delete("Pod", name, grace=0)
                api.create(pod(name, requests={slot: 1}))

    threading.Thread(target=run, name="churn", daemon=True).start()
    try:
        yield
    finally:
        stopped.set()


def shuffled(seed):
    """Every fault once in a random order, again and again. The long outage comes only once."""
    dice, short = random.Random(seed), [name for name in FAULTS if name != OUTAGE]
    yield from (*dice.sample(short, 3), OUTAGE)
    while True:
        yield from dice.sample(short, len(short))


def growth(sizes):
    """From the second third of the run to the last. In the first, bounded caches fill."""
    third = max(1, len(sizes) // 3)
    return statistics.median(sizes[-third:]) - statistics.median(sizes[-2 * third :][:third])


def soak(plane, proxy, witness, checker, replicas, minutes, seed):
    everyone = []

    def start():
        replica = Tenure(plane, SHORT_LEASE, kubeconfig=proxy.kubeconfig)
        everyone.append(replica)
        replica.wait_until_ready()
        return replica

    plane.api.create(*CLASSES)
    # No fault kills the second replica, so it is the one whose memory is measured.
    replicas += [start(), start()]
    survivor, sizes, began = replicas[1], [], time.monotonic()
    with churn(plane.api, witness), teams.submitting(plane.api, seed):
        for number, name in enumerate(shuffled(seed)):
            clock = "{:2}:{:02}".format(*divmod(int(time.monotonic() - began), 60))
            print(f"{clock}  {name.replace('_', ' '):38}", end="", flush=True)
            if not leads(survivor):  # A standby's memory would prove little.
                assert replicas[0].stop() == 0
                soon(lambda: leads(survivor))
                replicas[0] = start()
            wave = Wave(plane, proxy, witness, replicas, start, f"w{number}-")
            FAULTS[name](wave)
            wave.check()
            if teams.has_devices(plane.api):
                checker.judge_devices()
            soon(lambda: not checker.partial_gangs())
            assert checker.violations == []
            wave.remove()
            proxy.reset()
            # Not all resident memory: pages of files that the kernel drops would hide growth.
            sizes.append(mebibytes(survivor.pid, "RssAnon"))
            print(f"ok  {sizes[-1]:.1f} MiB")
            if time.monotonic() - began > 60 * minutes:
                break
    soon(lambda: not witness.stranded())
    # Nobody starves, once no more jobs come.
    eventually(lambda: not checker.waiting(), 300)
    logs = [line for each in everyone for line in each.logs]
    broken = checker.broken_promises(logs)
    for job in dict(broken):
        print(*(line for line in logs if f"/{job}-" in str(line)), sep="\n")
    assert not broken, f"these jobs started after these times, for no known cause: {broken}"
    assert witness.violations + checker.violations == []
    print("Judged of the teams' jobs:", ", ".join(f"{n} {x}" for x, n in checker.seen.items()))
    assert {"Bindings", "promises", "evictions", "members in a rack"} <= set(+checker.seen)
    bound, grown = survivor.metric("scheduler_pod_scheduling_attempts_count"), growth(sizes)
    print(f"The replica that lived through {len(sizes)} faults bound {bound:.0f} pods.")
    print(f"Its memory changed by {grown:+.1f} MiB from the second third of the run to the last.")
    assert grown <= MOST_GROWTH, f"memory grew by more than {MOST_GROWTH} MiB"


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.faults.soak", description=__doc__)
    parser.add_argument("--minutes", type=float, default=15, help="how long to run (default: 15)")
    parser.add_argument(
        "--seed", type=int, default=random.randrange(10**6), help="fixes the order of the faults"
    )
    options, replicas = parser.parse_args(), []
    print(f"Soaking for {options.minutes:g} minutes with --seed {options.seed}", flush=True)
    with (
        ControlPlane(controllers=teams.CONTROLLERS) as plane,
        Kubelets(plane.api),
        Proxy(plane) as proxy,
        Witness(plane.api) as witness,
        PromiseChecker(plane.api) as checker,
    ):
        try:
            soak(plane, proxy, witness, checker, replicas, options.minutes, options.seed)
        except Exception:
            print("FAILED", *witness.violations, *checker.violations, sep="\n")
            for replica in replicas:
                print(f"\nEnd of the log of tenure, pid {replica.pid}:\n{replica.output[-8000:]}")
            raise
        finally:
            for replica in replicas:
                replica.kill()


if __name__ == "__main__":
    main()
