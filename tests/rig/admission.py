"""A real admission policy that refuses requests about one pod."""

from contextlib import contextmanager

from tests.rig.api import ApiError
from tests.rig.waiting import eventually

POLICY = "ValidatingAdmissionPolicy"
PATIENCE = 90


@contextmanager
def refusing(api, name, verb, subresource=None, *, dry_runs=True):
    """The pod must exist. Without `dry_runs`, only the real request is refused."""
    head = {"apiVersion": "admissionregistration.k8s.io/v1", "metadata": {"name": name}}
    rule = {
        "apiGroups": [""],
        "apiVersions": ["v1"],
        "operations": ["CREATE" if verb == "POST" else verb],
        "resources": [f"pods/{subresource}" if subresource else "pods"],
        "resourceNames": [name],
    }
    # The rig's own dry runs are always refused, which shows that the policy is in force.
    rigs = "'system:masters' in request.userInfo.groups"
    allowed = "false" if dry_runs else f"request.dryRun && !({rigs})"
    spec = {"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": allowed}]}
    binding = {"policyName": name, "validationActions": ["Deny"]}

    def refused():
        body = {"metadata": {"name": name}, "target": {"name": "any"}}
        path = api.path("Pod", name, subresource=subresource)
        try:
            api.request(verb, path, body if subresource else None, dryRun="All")
        except ApiError as error:
            return error.code == 422

    api.create(head | {"kind": POLICY, "spec": spec})
    api.create(head | {"kind": f"{POLICY}Binding", "spec": binding})
    eventually(refused, PATIENCE)
    yield
    api.delete(f"{POLICY}Binding", name)
    api.delete(POLICY, name)
    eventually(lambda: not refused(), PATIENCE)
