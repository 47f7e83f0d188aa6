"""One seed's story: a cluster in which objects come, change and go between decisions."""

from itertools import count

from tests.parity import listed
from tests.parity.claims import Claims
from tests.parity.dice import NAMESPACE_LABELS, Dice
from tests.parity.judge import Judge
from tests.parity.pair import paired
from tests.parity.random_cluster import (
    random_budget,
    random_controller,
    random_node,
    random_profiles,
    random_service,
)
from tests.parity.random_pods import CONTROLLERS, pod_labels, random_pod, running
from tests.parity.store import name_of

DECISIONS = 200
# Changing Services and the like costs a restart of kube-scheduler, so it is done in batches.
BATCH_EVERY = 50
ADMIN_ACCESS = {"resource.kubernetes.io/admin-access": "true"}
NODE_PARTS = ("metadata/labels", "spec", "status/allocatable", "status/images")


def play(plane, seed, decisions=DECISIONS):
    """Return a tally of what was compared, or raise DifferenceError."""
    dice = Dice(seed)
    with paired(plane, random_profiles(dice), shares=dice.shares) as pair:
        judge = Judge(pair, seed)
        sequence = _Sequence(dice, pair, judge)
        sequence.begin()
        for number in range(decisions):
            if number % BATCH_EVERY == 0:
                sequence.change_selectors()
            sequence.change()
            sequence.decide()
        return judge.tally


class _Sequence:
    def __init__(self, dice, pair, judge):
        self._dice, self._pair, self._store, self._judge = dice, pair, pair.store, judge
        self._serials, self._claims = count(), Claims(dice, pair)
        self._most_pods = len(dice.node_names) * dice.choice([2, 3, 5])

    def begin(self):
        for name in self._dice.namespaces:
            self._store.create(
                {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}
            )
        for name in self._dice.node_names:
            self._store.create(random_node(self._dice, name))
        self._claims.change()
        for _ in range(self._most_pods * 2 // 3):
            self._add_standing()

    def _pod(self):
        profile = self._dice.choice(self._pair.profiles)["schedulerName"]
        return random_pod(self._dice, f"p{next(self._serials)}", profile)

    def _standing(self):
        return [each for each in self._pair.pods() if "nodeName" in each["spec"]]

    def _run(self, pod):
        self._store.set(pod, "/status", running(self._dice, pod, next(self._serials)))

    def _add_standing(self):
        """As another scheduler might: on a node that may be full, or not exist."""
        pod = self._pod()
        pod["spec"]["nodeName"] = self._dice.choice(self._dice.node_names)
        listed.drop_shared_ports(pod, self._pair)
        self._run(self._pair.create(self._claims.equip(pod)))

    def change_selectors(self):
        dice, store = self._dice, self._store
        for nominee in self._pair.nominees():  # The restart would forget them.
            store.delete(nominee)
        for namespace in store.all("Namespace"):
            store.set(namespace, "/metadata/labels", dice.labels(NAMESPACE_LABELS) | ADMIN_ACCESS)
        self._claims.change_listed()
        pods = [name_of(each) for each in self._standing()]
        for fresh in (
            *(random_service(dice, f"s{each}") for each in range(3)),
            *(random_budget(dice, f"b{each}", pods) for each in range(5)),
            *(random_controller(dice, k, ns) for k in CONTROLLERS for ns in dice.namespaces[:2]),
        ):
            old = store.get(fresh["kind"], name_of(fresh))
            if dice.chance(0.25):
                continue
            if not old:
                store.create(fresh)
            elif fresh["kind"] in ("ReplicaSet", "StatefulSet") or dice.chance(0.4):
                store.delete(old)
            elif "status" in fresh:
                store.set(old, "/status", fresh["status"])
            elif fresh["kind"] == "Service":
                store.set(old, "/spec/selector", fresh["spec"]["selector"])
            else:
                store.set(old, "/spec", fresh["spec"])

    def change(self):
        dice = self._dice
        while len(standing := self._standing()) > self._most_pods:
            self._store.delete(dice.choice(standing))
        if dice.chance(0.2):
            self._change_node()
        if dice.chance(0.3):
            self._change_pod()
        # After all deletions, for "a claim whose pods have gone".
        self._claims.change()
        if dice.chance(0.05):
            self._pair.nominate(self._claims.equip(self._pod()), dice.choice(dice.node_names))

    def _change_node(self):
        dice, store = self._dice, self._store
        fresh = random_node(dice, dice.choice(dice.node_names))
        old, part = store.get("Node", name_of(fresh)), dice.choice(NODE_PARTS)
        images = [each["status"].get("images") for each in (old, fresh) if each]
        if not old:
            store.create(fresh)
        elif dice.chance(0.2) and len(store.all("Node")) > 1:
            store.delete(old)  # Its pods stay, and count again if it returns.
        else:
            section, _, field = part.partition("/")
            store.set(old, f"/{part}", fresh[section][field] if field else fresh[section])
            if field != "images":
                return
        if any(images):
            listed.refresh_image_shares(self._pair)

    def _change_pod(self):
        dice, store = self._dice, self._store
        standing, move = self._standing(), dice.randrange(6)
        if move == 0 or not standing:
            self._add_standing()
        elif move == 1:
            store.set(dice.choice(self._pair.pods()), "/metadata/labels", pod_labels(dice))
        elif move == 2:
            self._run(dice.choice(standing))
        elif move == 3:
            store.terminate(dice.choice(standing))
        else:
            leaving = [each for each in standing if "deletionTimestamp" in each["metadata"]]
            for pod in leaving or [dice.choice(self._pair.pods())]:
                store.delete(pod)

    def _next(self):
        while True:
            nominees = self._pair.nominees()
            turn = self._dice.chance(0.1 * len(nominees))
            pod = self._dice.choice(nominees) if turn else self._claims.equip(self._pod())
            if listed.may_be_offered(pod, self._pair):
                return pod

    def decide(self):
        pod = self._next()
        decision = self._judge.compare(pod)
        self._claims.undo(self._judge.before)
        # A pod that kube-scheduler placed by dice goes again, so that a seed has one story.
        if len(decision.best()) == 1 and self._dice.chance(0.7):
            self._claims.fulfil(self._store.get("Pod", name_of(pod)), decision)
            self._run(self._store.get("Pod", name_of(pod)))
            return
        self._store.delete(pod)
        if decision.victims and "uid" not in pod["metadata"] and self._dice.chance(0.6):
            self._pair.nominate(pod, decision.nominated)
        if self._dice.chance(0.6):
            for victim in sorted(decision.victims):
                self._store.delete(self._store.get("Pod", victim))
