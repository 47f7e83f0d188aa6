"""Seeded chance, and the small vocabulary that makes random objects refer to each other."""

from random import Random

from tests.builders import HOSTNAME, ZONE

GPU, FPGA, HUGE, DISK = "nvidia.com/gpu", "example.com/fpga", "hugepages-2Mi", "ephemeral-storage"
BETA_ZONE = "failure-domain.beta.kubernetes.io/zone"
NODE_LABELS = {
    ZONE: ["a", "b", "c"],
    "rack": ["r1", "r2", "r3", "r4", ""],
    "gen": ["1", "2", "10", "x"],
}
POD_LABELS = {"app": ["web", "db", "job"], "tier": ["front", "back"]}
NAMESPACE_LABELS = {"team": ["red", "blue"]}
TOPOLOGY_KEYS = [HOSTNAME, ZONE, "rack"]
EFFECTS = ["NoSchedule", "PreferNoSchedule", "NoExecute"]


def present(**fields):
    return {name: value for name, value in fields.items() if value is not None}


def has_claims(seed):
    return seed % 10 >= 7


class Dice(Random):
    def __init__(self, seed):
        super().__init__(seed)
        self.namespaces = [f"seed{seed}-{each}" for each in "abc"]
        self.node_names = [f"n{each}" for each in range(self.choice([4, 8, 12, 12, 16, 28]))]
        # Some clusters are plain and some are thick with constraints.
        self._density = self.choice([0.5, 1, 1, 1.6])
        self.volumes, self.devices = seed % 10 in (7, 9), seed % 10 in (8, 9)
        # Their cards are shared or partitioned.
        self.shares = seed % 20 == 18
        if has_claims(seed):
            # Their filters come late, and hear only of the nodes that the others pass.
            self._density /= 4

    def chance(self, probability):
        return self.random() < probability

    def feature(self, probability, make):
        return make() if self.chance(probability * self._density) else None

    def maybe(self, *options):
        return self.choice([None, *options])

    def some(self, options, most=2):
        return self.sample(options, self.randint(1, min(most, len(options))))

    def several(self, make, most=2):
        return [make() for _ in range(self.randint(1, most))]

    def namespace(self):
        return self.choices(self.namespaces, [6, 2, 1])[0]

    def labels(self, vocabulary, probability=0.85):
        return {
            k: self.choice(values) for k, values in vocabulary.items() if self.chance(probability)
        }

    def label(self, vocabulary):
        key = self.choice(list(vocabulary))
        return {key: self.choice(vocabulary[key])}

    def requirement(self, vocabulary):
        key = self.choice(list(vocabulary))
        operator = self.choice(["In", "In", "NotIn", "Exists", "DoesNotExist"])
        values = self.some(vocabulary[key]) if operator.endswith("In") else None
        return present(key=key, operator=operator, values=values)

    def selector(self, vocabulary=POD_LABELS):
        """A label selector that is neither null nor empty."""
        if self.chance(0.65):
            return {"matchLabels": self.label(vocabulary)}
        expressions = self.several(lambda: self.requirement(vocabulary))
        return present(
            matchExpressions=expressions,
            matchLabels=self.feature(0.2, lambda: self.label(vocabulary)),
        )

    def any_selector(self, vocabulary=POD_LABELS):
        return self.selector(vocabulary) if self.chance(0.88) else self.maybe({})
