"""Device selectors give kube-scheduler's verdicts. The `full` test holds the table to that."""

import subprocess
import sys
from pathlib import Path

import pytest

from scheduler.objects.devices import Traits
from scheduler.plugins.dynamic_resources.cel.selector import SelectorError, compiled
from tests.builders import node, pod
from tests.rig import ApiError, ControlPlane, KubeScheduler, eventually

DRIVER = "gpu.example.com"
ATTRIBUTES = {
    f"{DRIVER}/model": ("string", "A100-sxm4"),
    f"{DRIVER}/uuid": ("string", "GPU-1"),
    f"{DRIVER}/index": ("int", 3),
    f"{DRIVER}/healthy": ("bool", True),
    f"{DRIVER}/firmware": ("version", "1.2.3-rc.1+b7"),
    "numa/node": ("int", 1),
}
CAPACITY = {f"{DRIVER}/memory": "80Gi", f"{DRIVER}/share": "500m"}
GPU = Traits(DRIVER, tuple(ATTRIBUTES.items()), tuple(CAPACITY.items()))

# $A and $C are the driver's attributes and capacities.
TRUE = r"""
device.driver == "gpu.example.com"
.device.driver.startsWith("gpu.") && has(device.driver) && has(device.attributes)
$A.model == "A100-sxm4" && $A["index"] == 3
$A.healthy
device.attributes.numa.node == 1
device.attributes[device.driver].index == 3
$A["in" + "dex"] == 3
has($A.model) && !has($A.colour) && "uuid" in $A && !("colour" in $A)
device.attributes["other"].size() == 0 && device.capacity["other"] == {}
!has(device.attributes["other"].model) && !has(device.attributes.other.model)
!("other" in device.attributes) && "numa" in device.attributes
has(device.attributes.other) && device.attributes[?"other"].hasValue()
device.attributes.?other.hasValue() && device.attributes[?"numa"].node.value() == 1
size(device.attributes) == 2 && size($A) == 5 && device.capacity.size() == 1
device.attributes.exists(d, has(device.attributes[d].node))
device.attributes.exists(d, all, "node" in all)
$A.exists(name, name == "uuid") && $C.all(name, sign($C[name]) == 1)
$A.all(a, $A.exists(b, a == b)) && $A.filter(a, a.contains("m")).size() == 2
cel.bind(g, $A, g.healthy && g.index > 2)
cel.bind(all, device.attributes, all["other"].size() == 0 && all["numa"].node == 1)
cel.bind(d, device, d.attributes["numa"].node == 1)
cel.bind(g, $A, cel.bind(g, {"index": 4}, g.index == 4) && g.index == 3)
cel.bind(a, 3, $A.index == a && a == $A.index)
cel.bind(g, $A, g).index == 3
[{"driver": "x"}].all(device, device.driver == "x")
[$A].all(g, g.index == 3)
($A.healthy ? $A : device.attributes["numa"]).uuid == "GPU-1"
$A.?colour.orValue("red") == "red" && $A[?"index"].orValue(0) == 3
$A.?index.optMap(i, i + 1).value() == 4 && $A.?colour.or($A.?model).hasValue()
[?$A.?colour, ?$A.?index].size() == 1 && {?"a": $A.?colour}.size() == 0
$A.colour == "red" || true
$A.index < 3.5 && $A.index >= 3u && $A.index == 3.0 && 1 < 1.5 && -1 < 0
type($A.index) in [int] && type($A.model) in [string] && !(type($A.firmware) in [string])
$A.index != "3" && $A.index in [1, 2, 3] && string($A.index) == "3"
$C.memory == quantity("81920Mi") && !($C.memory == quantity("80G"))
$C.memory.compareTo(quantity("40Gi")) == 1 && $C.memory.compareTo(quantity("80Gi")) == 0
$C.memory.isGreaterThan(quantity("80G")) && $C.share.isLessThan(quantity("1"))
!$C.memory.isGreaterThan(quantity("80Gi")) && !$C.memory.isLessThan(quantity("80Gi"))
$C.memory.asInteger() == 85899345920 && !$C.share.isInteger()
$C.share.asApproximateFloat() == 0.5 && sign(quantity("-1m")) == -1 && sign(quantity("0")) == 0
$C.share.add($C.share) == quantity("1") && $C.share.sub(1) == quantity("-0.5")
quantity("1k").add(1).sub(quantity("2")).asInteger() == 999
quantity("1000m") in [quantity("1")] && [quantity("1.0")] == [quantity("1")]
["1", "1.5k", "1e3", "99Ti", "9E"].all(q, quantity(q).isInteger())
["1000m", "1.0", "1.5Gi", "100Ti", "1Pi", "10E", "100000Gi"].all(q, !quantity(q).isInteger())
!$C.share.add($C.share).isInteger() && quantity("9Ei") == quantity("10Ei")
isQuantity("1.5Gi") && ["", "1GiB", "1K", " 1", "1.2.3"].all(q, !isQuantity(q))
$A.firmware == semver("1.2.3-rc.1") && $A.firmware != semver("1.2.3")
$A.firmware.major() == 1 && $A.firmware.minor() == 2 && $A.firmware.patch() == 3
$A.firmware.isLessThan(semver("1.2.3")) && $A.firmware.isGreaterThan(semver("1.2.3-rc"))
semver("1.10.0").compareTo(semver("1.9.0")) == 1 && $A.firmware.compareTo($A.firmware) == 0
semver("1.0.0-9").isLessThan(semver("1.0.0-10")) && semver("1.0.0-9").isLessThan(semver("1.0.0-a"))
semver("v01.2", true) == semver("1.2.0") && semver("1.0.00-a", true) == semver("1.0.0-a")
["1.2", "v1.2.3", "01.2.3", "1.2.3-01", "1.2.3+", ""].all(v, !isSemver(v))
!isSemver("1.0.0-99999999999999999999") && quantity("0m").add(1).isInteger()
isSemver("v1", true) && !isSemver("1.2-rc", true) && !isSemver("v1", false)
$A.firmware != "1.2.3" && !("1.2.3" == $A.firmware)
$A.model.lowerAscii().split("-") == ["a100", "sxm4"] && $A.model.upperAscii().endsWith("SXM4")
$A.model.substring(1, 4) == "100" && $A.model.charAt(0) == "A" && " a ".trim() == "a"
$A.model.replace("0", "1") == "A111-sxm4" && "aaa".replace("a", "b", 2) == "bba"
dyn(["a", "b"]).join("-") == "a-b"
"".split("") == [] && "a,b,c".split(",", 2) == ["a", "b,c"] && "a".split(",", 0) == []
"abc".indexOf("a", 5) == -1 && "abc".indexOf("", 5) == 5 && "abc".lastIndexOf("c", 3) == -1
"abab".lastIndexOf("ab", 1) == 0 && "abab".lastIndexOf("ab", 2) == 2
$A.model.indexOf("0") == 2 && $A.model.lastIndexOf("0") == 3 && $A.model.indexOf("0", 3) == 3
"%s/%d".format([string($A.model), int($A.index)]) == "A100-sxm4/3" && strings.quote("a") == '"a"'
"%.2f %x %s".format([1.5, 255, true]) == "1.50 ff true" && size("é") == 1
$A.model.matches("^A[0-9]+") && !matches($A.model, "^H")
$A.model.find("([0-9])(0+)") == "100" && $A.model.find("z") == ""
$A.model.findAll("[0-9]+") == ["100", "4"] && $A.model.findAll("[0-9]", 2) == ["1", "0"]
"abb".findAll("b*") == ["", "bb"] && "aa".findAll("^a") == ["a"] && "a".findAll("a", 0) == []
[1, 2, 2].isSorted() && ![2, 1].isSorted() && [1, 2].sum() == 3 && [0.5, 1.0].sum() == 1.5
[2, 1, 3].min() == 1 && [1.5, 2.5].max() == 2.5
[1, 2, 1].indexOf(1) == 0 && [1, 2, 1].lastIndexOf(1) == 2 && [1].indexOf($A.healthy) == -1
sets.contains([1, 3], [$A.index]) && sets.intersects([1], [1, 2]) && sets.equivalent([1, 1], [1])
[5, 6].all(i, v, v == i + 5) && [5, 6].transformList(i, v, i) == [0, 1]
{"a": 1}.transformMap(k, v, v + 1) == {"a": 2} && [5].transformMapEntry(i, v, {v: i}) == {5: 0}
[1, 2].exists_one(v, v == 2) && [1, 2].existsOne(i, v, v == 2) && [1, 2].map(v, v * 2) == [2, 4]
duration("1m") > duration("1s") && timestamp("2020-01-02T00:00:00Z").getFullYear() == 2020
isIP("::1") && ["1.2.3", "01.2.3.4", "fe80::1%a", "::ffff:1.2.3.4"].all(a, !isIP(a))
ip("::1").family() == 6 && ip("::1").isLoopback() && ip("0.0.0.0").isUnspecified()
ip("10.0.0.1").isGlobalUnicast() && !ip("255.255.255.255").isGlobalUnicast()
ip("fe80::1").isLinkLocalUnicast() && ip("ff02::1").isLinkLocalMulticast()
!ip.isCanonical("0::1") && string(ip("0::1")) == "::1" && ip("0::1") == ip("::1")
cidr("10.0.0.0/8").containsIP("10.1.2.3") && !cidr("10.0.0.0/8").containsIP(ip("::1"))
cidr("10.0.0.0/8").containsCIDR("10.1.0.0/16") && !cidr("10.0.0.0/9").containsCIDR("10.0.0.0/8")
cidr("10.1.0.0/8").masked() == cidr("10.0.0.0/8") && cidr("10.1.0.0/8").ip() == ip("10.1.0.0")
cidr("::/64").prefixLength() == 64 && isCIDR("10.0.0.1/8") && !isCIDR("10.0.0.1")
isURL("/a") && !isURL("a/b") && url("https://Example.com:80/a").getHost() == "Example.com:80"
cel.bind(u, url("https://[::1]:80/"), u.getHostname() == "::1" && u.getPort() == "80")
cel.bind(u, url("s3://b/a%20b"), u.getScheme() == "s3" && u.getEscapedPath() == "/a%20b")
url("/?a=1&a=2&b").getQuery() == {"a": ["1", "2"], "b": [""]}
"""
FALSE = """
device.driver == "nic.example.com"
$A.index == "3"
$A.colour == "red" && false
has(device.capacity["other"].memory)
$C.memory.isLessThan(quantity("1Gi"))
$A.firmware == semver("1.2.3")
$A.firmware in [semver("1.0.0")]
"""
ERRORS = {
    '$A.colour == "red"': 'Key not found in map : "colour"',
    'device.attributes["other"].model == "a"': '"model"',
    '$C.cores == quantity("1")': '"cores"',
    "$A.model": "the result is string, not bool",
    "$A.model > 1": "No matching overloads",
    "$A.index / 0 == 1": "divide by zero",
    '$A.firmware == "1.2.3"': "no such overload: ==(semver, string)",
    "$A.firmware.size() > 0": "no such overload: size(semver)",
    "$A.firmware >= $A.firmware": "No matching overloads",
    "$A.model.major() == 1": "no such overload: major(string)",
    "$C.memory == $A.index": "no such overload: ==(quantity, int)",
    "$C.share.asInteger() == 0": "asInteger: the quantity is not an integer",
    'quantity($A.model) == quantity("1")': "quantity: 'A100-sxm4' is not a quantity",
    "semver($A.model).major() == 1": "semver: 'A100-sxm4' is not a semantic version",
    "[1].filter(v, v > 1).min() == 0": "min: ",
    "[1, 2].transformMapEntry(i, v, {1: v}).size() == 1": "gave a key twice",
    '"a".find($A.model + "(") == ""': "regular expression",
}
# Kubernetes finds these true.
UNSUPPORTED = {
    '!format.dns1123Label().validate("a").hasValue()': "format.dns1123Label()",
    '[duration("1s")].sum() == duration("1s")': "sum: tenure sums only numbers",
    '[duration("1s")].min() == duration("1s")': "min: tenure does not support durations",
    r'"a\x00b".find(".*") != "a"': "find: tenure cannot read a string with a NUL",
    '"%s".format([[1.5]]) == "[1.500000]"': "format: tenure does not support",
    "[optional.of(1)].indexOf(optional.of(1)) == 0": "optionals in indexOf",
    'isURL("https://me@example.com/a b")': "isURL: tenure reads only",
    '[device.attributes][0][?"other"].hasValue()': "passing device.attributes around",
    "(" * 40 + "true" + ")" * 40: "nested too deeply",
}
VERDICTS = dict.fromkeys(TRUE.strip().split("\n"), True)
VERDICTS |= dict.fromkeys(FALSE.strip().split("\n"), False)


def spelt(short):
    text = short.replace("$A", f'device.attributes["{DRIVER}"]')
    return text.replace("$C", f'device.capacity["{DRIVER}"]')


def in_a_new_process(code):
    command = [sys.executable, "-c", f"from {compiled.__module__} import *\n{code}"]
    done = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[2])
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.split()


@pytest.mark.parametrize(("expression", "verdict"), VERDICTS.items())
def test_a_selector_gives_the_verdict_of_kube_scheduler(expression, verdict, capfd):
    selector = compiled(spelt(expression))
    assert selector.matches(GPU) is verdict
    assert selector.matches(selector.relevant(GPU)) is verdict
    assert capfd.readouterr() == ("", "")


REFUSED = {
    "device.driver ==": "Syntax error",
    "": "Syntax error",
    "colour": "colour",
    "frobnicate(1)": "frobnicate",
    "quantity() || size() || 1.find() || ip.isCanonical()": "",
    "optional.none()": "not bool",
    "google.protobuf.FileDescriptorProto{name: 'a'}.name == 'a'": "missing type info",
    "lists.range(-1).size() == 0": "could take seconds",
    "true" + " " * 10240: "longer than 10240 bytes",
}


@pytest.mark.parametrize(
    ("expression", "said"), (ERRORS | UNSUPPORTED | REFUSED).items(), ids=lambda text: text[:60]
)
def test_a_failure_is_one_line_that_says_why(expression, said, capfd):
    with pytest.raises(SelectorError) as failure:
        compiled(spelt(expression)).matches(GPU)
    assert said in str(failure.value)
    assert "\n" not in str(failure.value)
    assert capfd.readouterr() == ("", "")


def test_no_device_allows_multiple_allocations():
    assert not compiled("device.allowMultipleAllocations").matches(GPU)


def test_an_attribute_is_never_cut_short_at_a_nul():
    with pytest.raises(SelectorError, match="NUL"):
        compiled("device.attributes.d.a == 'x'").matches(
            Traits("d", (("d/a", ("string", "x\0y")),))
        )


@pytest.mark.parametrize(
    ("expression", "kept"),
    [
        ('device.driver == "a"', ""),
        ('$A.model == "a" && $A["index"] == 1', "model index"),
        ('has($A.model) && "index" in $A && $A.?healthy.orValue(false)', "model index healthy"),
        ("cel.bind(g, $A, g.firmware.major() == 1)", "firmware"),
        ('$C.memory.isLessThan(quantity("1"))', "memory"),
        ("$C.size() == 1", "memory share"),
        ('$A["mo" + "del"] == "a"', "model uuid index healthy firmware node"),
    ],
)
def test_a_device_is_cut_down_to_what_the_selector_reads(expression, kept):
    cut = compiled(spelt(expression)).relevant(GPU)
    assert [name.split("/")[1] for name, _ in cut.attributes + cut.capacity] == kept.split()


def test_an_expression_is_compiled_once():
    assert compiled("1 == 1") is compiled("1 == 1")


def test_loops_multiply_the_cost():
    flat, loop, nested = (
        compiled(spelt(each)).cost
        for each in ("$A.index == 1", "$A.all(a, a != '')", "$A.all(a, $A.all(b, a != b))")
    )
    assert flat < 100 < loop < 1000 < 10 * loop < nested


def test_a_list_that_would_fill_the_memory_is_refused():
    growth = "cel.bind(a, a + a + a + a + a + a + a + a, " * 8
    with pytest.raises(SelectorError, match="could take seconds"):
        compiled(f"cel.bind(a, [1], {growth}a.size() > 0{')' * 9}")


@pytest.mark.parametrize("library", ["cel_expr_python", "google.protobuf"])
def test_a_library_is_loaded_on_first_use(library):
    loaded = f"print('{library}' in sys.modules)"
    code = f"import sys, scheduler.service.service; {loaded}; compiled('true'); {loaded}"
    assert in_a_new_process(code) == ["False", "True"]


def test_a_long_flat_expression_is_evaluated():
    assert compiled(
        " || ".join(f"device.attributes.numa.node=={-n}" for n in range(-1, 250))
    ).matches(GPU)


def test_no_nesting_crashes_the_process():
    nestings = [("(", ")"), ("[", "]"), ("{1:", "}"), ("!", ""), ("-", ""), ("", ".a"), ("", "[0]")]
    nestings += [("", "+1"), ("", "==1"), ("size(", ")"), ("true?1:", ""), ("", ".trim()")]
    nestings += [("[1].all(x,", ")"), ("", ".map(x,x)"), ("", ".optMap(x,x)"), ("", "||a")]
    assert in_a_new_process(f"""
for before, after in {nestings}:
    for depth in (10, 15, 30, 240, 10_000 // len(before + after)):
        try:
            compiled(before * depth + "device.driver" + after * depth).matches(Traits("d"))
        except SelectorError:
            pass
print("alive")""") == ["alive"]


def test_repeated_evaluation_neither_leaks_nor_crashes():
    expressions = [
        "semver('1.0.0').major() == 1 && [null].indexOf(null) == 0",
        "quantity(device.driver) == quantity('1')",
        "[optional.none()].indexOf(1) == 0",
        "[optional.none()]",
    ]
    blocks = in_a_new_process(f"""
import contextlib, gc, sys
for _ in range(2):
    for expression in {expressions} * 3000:
        with contextlib.suppress(SelectorError):
            compiled(expression).matches(Traits("d"))
    gc.collect()
    print(sys.getallocatedblocks())""")
    assert int(blocks[1]) - int(blocks[0]) < 500


@pytest.mark.full
def test_kube_scheduler_agrees_with_the_tables():
    expected = VERDICTS | dict.fromkeys(ERRORS, "error") | dict.fromkeys(UNSUPPORTED, True)
    names = {expression: f"case-{at}" for at, expression in enumerate(expected)}
    device = {
        "attributes": {name: dict([value]) for name, value in ATTRIBUTES.items()},
        "capacity": {name: {"value": value} for name, value in CAPACITY.items()},
    }

    def resource(kind, name, **spec):
        header = {"apiVersion": "resource.k8s.io/v1", "kind": kind}
        return header | {"metadata": {"name": name}, "spec": spec}

    def verdict(name):
        condition = eventually(lambda: api.condition(name, "PodScheduled"), timeout=60)
        if "CEL runtime error" in condition.get("message", ""):
            return "error"
        return condition["status"] == "True"

    with ControlPlane() as plane:
        api, refused = plane.api, {}
        api.create(node("n1", pods=500), resource("DeviceClass", "any"))
        for at, name in enumerate(names.values()):
            pool = {"name": name, "resourceSliceCount": 1}
            spec = {"driver": DRIVER, "nodeName": "n1", "pool": pool}
            api.create(
                resource("ResourceSlice", name, devices=[device | {"name": f"d{at}"}], **spec)
            )
        for expression, name in names.items():
            selectors = [{"cel": {"expression": spelt(expression)}}]
            request = {"name": "r", "exactly": {"deviceClassName": "any", "selectors": selectors}}
            claims = [{"name": "c", "resourceClaimName": name}]
            try:
                api.create(resource("ResourceClaim", name, devices={"requests": [request]}))
            except ApiError as error:
                refused[expression] = str(error)
            api.create(pod(name, scheduler="default-scheduler", resourceClaims=claims))
        assert refused == {}
        with KubeScheduler(plane):
            assert {each: verdict(name) for each, name in names.items()} == expected
