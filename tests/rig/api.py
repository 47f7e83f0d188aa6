"""A small synchronous Kubernetes client. Objects are dicts; kinds are spelt as in manifests."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlencode

import urllib3

from tests.rig.waiting import eventually

CONCURRENCY = 8
DISCOVERY = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"
PATCHES = {
    "merge": "application/merge-patch+json",
    "strategic": "application/strategic-merge-patch+json",
    "json": "application/json-patch+json",
}

Unreachable = urllib3.exceptions.HTTPError


class ApiError(Exception):
    def __init__(self, code, message):
        super().__init__(code, message)  # As given, so that it can cross between processes.
        self.code = code

    def __str__(self):
        return "{}: {}".format(*self.args)


def concurrently(function, items):
    pool = ThreadPoolExecutor(CONCURRENCY)
    try:
        return list(pool.map(function, items))
    finally:
        pool.shutdown(cancel_futures=True)


class Api:
    def __init__(self, url, ca_file, token):
        self._kinds = {}
        self._headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        self._pool = urllib3.connection_from_url(
            url, ca_certs=str(ca_file), maxsize=2 * CONCURRENCY, retries=False, timeout=60
        )

    def request(self, verb, path, body=None, headers=None, **query):
        """The decoded reply if it is JSON, or else its text."""
        reply = self._send(verb, path, body, headers, query)
        is_json = "json" in reply.headers.get("Content-Type", "")
        return reply.json() if is_json else reply.data.decode()

    def _send(self, verb, path, body, headers, query):
        reply = self._pool.urlopen(
            verb,
            f"{path}?{urlencode(query)}",
            body=None if body is None else json.dumps(body),
            headers=self._headers | (headers or {}),
            preload_content="watch" not in query,
        )
        if reply.status >= 400:
            raise ApiError(reply.status, f"{verb} {path}: {reply.data.decode()}")
        return reply

    def discover(self):
        """What the server says of each kind that it serves now, in its preferred version."""
        self._kinds = {
            resource["responseKind"]["kind"]: resource
            | {"apiVersion": f"{group['metadata'].get('name', '')}/{version['version']}".strip("/")}
            for root in ("/api", "/apis")
            for group in self.request("GET", root, headers={"Accept": DISCOVERY})["items"]
            for version in reversed(group["versions"])
            for resource in version.get("resources", [])
        }
        return self._kinds

    def path(self, kind, name=None, namespace="default", subresource=None, version=None):
        resource = self._kinds.get(kind) or self.discover()[kind]
        version = version or resource["apiVersion"]
        parts = ["/apis" if "/" in version else "/api", version]
        if namespace and resource["scope"] == "Namespaced":
            parts += ["namespaces", namespace]
        return "/".join(filter(None, [*parts, resource["resource"], name, subresource]))

    def create(self, *manifests):
        """Create objects in order, and return the last as the server stored it."""
        created = None
        for manifest in manifests:
            created = self._create(manifest)
            if created["kind"] == "CustomResourceDefinition":
                self._wait_until_served(created["spec"]["names"]["kind"])
        return created

    def _wait_until_served(self, kind):
        eventually(lambda: kind in self.discover())

    def create_many(self, manifests):
        """Create objects fast, in no particular order."""
        concurrently(lambda manifest: bool(self._create(manifest)), manifests)

    def _create(self, manifest, patience=20):
        namespace = manifest["metadata"].get("namespace", "default")
        path = self.path(manifest["kind"], namespace=namespace, version=manifest["apiVersion"])
        try:
            return self.request("POST", path, manifest)
        except ApiError as error:
            # Admission reads classes from a cache, which may not yet hold one just created.
            if not patience or "no PriorityClass with name" not in str(error):
                raise
        time.sleep(0.05)
        return self._create(manifest, patience - 1)

    def _unless_absent(self, verb, path, body=None):
        try:
            return self.request(verb, path, body)
        except ApiError as error:
            if error.code != 404:
                raise
            return None

    def get(self, kind, name, namespace="default"):
        return self._unless_absent("GET", self.path(kind, name, namespace))

    def list(self, kind, namespace="default", **query):
        """The objects of a kind, in all namespaces if `namespace` is None."""
        return self.request("GET", self.path(kind, namespace=namespace), **query)["items"] or []

    def version(self, kind):
        """The resource version from which a watch sees only what is yet to happen."""
        return self.request("GET", self.path(kind), limit=1)["metadata"]["resourceVersion"]

    def watch(self, kind, version, seconds, namespace="default", headers=None, **query):
        """Yield the type and object of each change after a resource version, for `seconds`."""
        query |= {"watch": 1, "resourceVersion": version, "timeoutSeconds": seconds}
        path = self.path(kind, namespace=namespace)
        with self._send("GET", path, None, headers, query) as lines:
            for event in map(json.loads, lines):
                if event["type"] == "ERROR":
                    raise ApiError(event["object"]["code"], event["object"]["message"])
                yield event["type"], event["object"]

    def patch(self, kind, name, patch, namespace="default", *, how="merge", subresource=None):
        path = self.path(kind, name, namespace, subresource)
        return self.request("PATCH", path, patch, {"Content-Type": PATCHES[how]})

    def delete(self, kind, name, namespace="default", *, grace=None, uid=None):
        """Delete an object, if it exists, with its dependents."""
        options = {
            "gracePeriodSeconds": grace,
            "preconditions": {"uid": uid},
            "propagationPolicy": "Background",
        }
        return self._unless_absent("DELETE", self.path(kind, name, namespace), options)

    def node_of(self, pod_name, namespace="default"):
        pod = self.get("Pod", pod_name, namespace)
        return pod and pod["spec"].get("nodeName")

    def condition(self, pod_name, condition_type, namespace="default"):
        pod = self.get("Pod", pod_name, namespace)
        conditions = pod["status"].get("conditions", []) if pod else []
        return next((each for each in conditions if each["type"] == condition_type), None)

    def events(self, name, reason=None, namespace="default"):
        """The Events about an object, as events.k8s.io/v1 shows them: the text is in `note`."""
        events = self.list("Event", namespace, fieldSelector=f"regarding.name={name}")
        return [event for event in events if reason in (None, event["reason"])]
