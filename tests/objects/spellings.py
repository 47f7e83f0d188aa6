"""Annotations on a class of value 10, and the policy that each set stands for."""

from scheduler.objects.priority_class import FORMER_PREFIX, MINIMUM, PREFIX, SECONDS, Policy

UNREADABLE = Policy(2_000_000_000, -1, unreadable=True)
WHOLE = {PREFIX + MINIMUM: "50", PREFIX + SECONDS: "60"}

NUMBERS = {
    "12": 12,
    "+70": 70,
    "0070": 70,
    "0" * 97 + "12": 12,
    "2147483647": 2147483647,
    "600 ": 600,
    "\t600\r\n": 600,
    "600.0": 600,
    "1E3": 1000,
    "1.15e1": 12,
    "1e+06": 1_000_000,
    "1.234567e+06": 1_234_567,
    "2.147483647e+09": 2147483647,
}
TIMES = {
    "1": 1,
    "-1": -1,
    "-1e+06": -1_000_000,
    "1e30": 10**30,
    "9223372036854775808": 2**63,
    "9223372036854775807": 2**63 - 1,
    "-9223372036854775808": -(2**63),
    "90s": 90,
    "10m": 600,
    " 1h30m ": 5400,
    "1.1h": 3960,
    "1h0m0s": 3600,
    "2d": 172800,
    "0.1s": 1,
}
GARBLED = [
    *("", " ", "-", "+-1", "ten", "6 00", "1,000", "10.000", "1.5", "1_0", "0x10", "10k", "10M"),
    *("1e", "1e-3", "0e1", "1e999", "inf", "NaN", "<no value>", "m", "1h30", "-10m", "500ms"),
    *("\u0665\u0660", "60\u00a0", "\x1f60", "60\n60", "0" * 98 + "12"),
]
MISSPELT = [
    *(PREFIX + name for name in ("toleration-second", "seconds", "minimum-preemptible-priority")),
    *(
        SECONDS,
        MINIMUM,
        "tolerationSeconds",
        "min_preemptible_priority",
        (PREFIX + SECONDS).upper(),
    ),
    FORMER_PREFIX + "duration",
    PREFIX.replace("/", ".") + SECONDS,
    "preemption-toleration.scheduling.k8s.io/" + MINIMUM,
    "preemption-toleration.scheduling.kubernetes.io/" + SECONDS,
    "preemtion-toleration.scheduling.x-k8s.io/toleration-secs",
    "preemption-toleration.scheduling.x-k9s.io/" + SECONDS,
    "preemption-toleration.scheduling.x-8ks.i/o" + SECONDS,
    "preemption-toleration/" + SECONDS,
    "scheduling.x-k8s.io/" + SECONDS,
    "tenure/" + SECONDS,
]
FOREIGN = [
    *(f"{domain}/{SECONDS}" for domain in ("example.com", "kueue.x-k8s.io", "team")),
    "preemption-toleration.scheduling.example.com/" + MINIMUM,
    "scheduling.k8s.example.com/" + SECONDS,
    "preemption.scheduling.x-k8s.io/policy",
    "scheduler.alpha.kubernetes.io/defaultTolerations",
    "yunikorn.apache.org/allow-preemption",
    "kubectl.kubernetes.io/last-applied-configuration",
    "preemptible",
]

SOUND = [
    ({}, None),
    *(({key: "60"}, None) for key in FOREIGN),
    *((WHOLE | {key: "x"}, Policy(50, 60)) for key in FOREIGN),
    *((WHOLE | {PREFIX + MINIMUM: text}, Policy(read, 60)) for text, read in NUMBERS.items()),
    *((WHOLE | {PREFIX + SECONDS: x}, Policy(50, read)) for x, read in (NUMBERS | TIMES).items()),
    ({FORMER_PREFIX + MINIMUM: "1e+06", FORMER_PREFIX + SECONDS: "1m"}, Policy(1_000_000, 60)),
    ({FORMER_PREFIX + MINIMUM: "50", PREFIX + SECONDS: "60"}, Policy(50, 60)),
    (WHOLE | {FORMER_PREFIX + SECONDS: "never read"}, Policy(50, 60)),
]
FAULTY = [
    ({PREFIX + MINIMUM: "50"}, Policy(50, 0)),
    ({PREFIX + SECONDS: "60"}, Policy(11, 60)),
    ({FORMER_PREFIX + SECONDS: "-1"}, Policy(11, -1)),
    *((WHOLE | {PREFIX + MINIMUM: str(low)}, Policy(low, 60)) for low in (11, 0, -(2**31))),
    *((WHOLE | {PREFIX + SECONDS: text}, Policy(50, 0)) for text in ("0", "-0", "0.0", "0h0m")),
    *((WHOLE | {key: text}, UNREADABLE) for key in WHOLE for text in GARBLED),
    *((WHOLE | {PREFIX + MINIMUM: x}, UNREADABLE) for x in ("10m", "2147483648", "-3e9")),
    ({PREFIX + SECONDS: "soon"}, UNREADABLE),
    (WHOLE | {PREFIX + SECONDS: "soon", FORMER_PREFIX + SECONDS: "60"}, UNREADABLE),
    ({FORMER_PREFIX + MINIMUM: "high", PREFIX + SECONDS: "60"}, UNREADABLE),
    *(({key: "60"}, UNREADABLE) for key in MISSPELT),
    *(({PREFIX + MINIMUM: "50", key: "60"}, UNREADABLE) for key in MISSPELT),
    *((WHOLE | {key: "1"}, Policy(50, 60)) for key in MISSPELT),
]
