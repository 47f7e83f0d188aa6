import pytest

from scheduler.kube.opaque import legible
from scheduler.objects.resource_claims import RESOURCE_CLAIMS


def claim_with(parameters):
    raw = b"""{"metadata": {"name": "odd"}, "status": {"allocation": {"devices": {
        "config": [{"source": "FromClaim", "opaque": {"parameters": %s}}],
        "results": [{"request": "r", "driver": "gpu", "pool": "n1", "device": "d0"}]}}}}"""
    return RESOURCE_CLAIMS.decode(legible(RESOURCE_CLAIMS.path(), raw % parameters)).value


@pytest.mark.parametrize(
    ("given", "read"),
    [
        (rb'"\ud800 \uDC00"', "\ufffd \ufffd"),
        (rb'"\ud800\ud83d\uDE00\udc00"', "\ufffd\U0001f600\ufffd"),
        (b'"\xff"', "\ufffd"),
        (rb'"\ud83d\ude00 \\ud800"', "\U0001f600 \\ud800"),
        (b'"\\"%s"' % (b"[" * 200), '"' + "[" * 200),
    ],
)
def test_strings_are_read_as_go_reads_them(given, read):
    assert claim_with(given).allocation.devices.config[0].opaque == {"parameters": read}


def test_a_claim_that_cannot_be_read_keeps_its_devices():
    claim = claim_with(b"[" * 5000 + b"]" * 5000)
    assert claim.error.startswith("ResourceClaim odd cannot be read: ")
    assert claim.taken == [("gpu", "n1", "d0")]


def test_depth_and_strings_are_followed_through_megabytes():
    text = b'"%s"' % (b"[" * 1_500_000)
    assert not claim_with(b"[%s, [[]]]" % text).error
    deep = claim_with(b"[" * 150 + text + b"]" * 150)
    assert ("cannot be read" in deep.error, deep.taken) == (True, [("gpu", "n1", "d0")])
