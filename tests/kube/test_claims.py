from scheduler.kube.claims import update_claim
from scheduler.kube.client import NOT_SENT
from scheduler.objects.resource_claims import DeviceClaim, ResourceClaim


def test_a_claim_that_does_not_come_as_protobuf_is_not_written(client, wire, proxy):
    path = "/apis/resource.k8s.io/v1/namespaces/default/resourceclaims/a"
    claim = ResourceClaim("default", "a", "uid", DeviceClaim(), "1")
    proxy.answer("GET", path, 200)

    assert wire.run(update_claim(client, path, "status", claim, 3)).status == NOT_SENT
    assert [request.verb for request in proxy.requests] == ["GET"]
