"""Short ways to hand manifests to the reader, and to see what it makes of them."""

import json

from typer.testing import CliRunner

from scheduler.cli import app
from scheduler.config.load import load_config
from scheduler.manifests.sources import from_objects
from scheduler.simulation.load.loader import ManifestLoader
from scheduler.simulation.world import SimulatedCluster
from tests.builders import container

NOW = "2030-01-01T12:00:00Z"


def workload(kind, name, *, pod=None, **spec):
    labels = {"app": name}
    pod = {"containers": [container(cpu=1)]} | (pod or {})
    if kind == "Job":
        pod["restartPolicy"] = "Never"
    elif kind != "ReplicationController":
        spec = {"selector": {"matchLabels": labels}} | spec
    return {
        "apiVersion": {"Job": "batch/v1", "ReplicationController": "v1"}.get(kind, "apps/v1"),
        "kind": kind,
        "metadata": {"name": name},
        "spec": {"template": {"metadata": {"labels": labels}, "spec": pod}} | spec,
    }


def cron_job(name, **job):
    spec = {"schedule": "0 0 1 1 *", "jobTemplate": {"spec": workload("Job", name, **job)["spec"]}}
    return {"apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": name}, "spec": spec}


def stored(manifest):
    """As far as the reader can tell, an API server has returned it."""
    meta = {"uid": manifest["metadata"]["name"], "creationTimestamp": "2030-01-01T00:00:00Z"}
    spec = {"priority": 0} if manifest["kind"] == "Pod" else {}
    return manifest | {
        "metadata": manifest["metadata"] | meta,
        "spec": spec | manifest.get("spec", {}),
    }


def read(*manifests):
    """The core that holds them, and the batch with the errors and warnings."""
    core = SimulatedCluster(load_config(None), 1_900_000_000)
    intake = ManifestLoader(core)
    batch = intake.read(from_objects(manifests))
    intake.apply(batch)
    return core, batch


def run(*args, stdin=None):
    return CliRunner().invoke(app, list(map(str, args)), input=stdin, catch_exceptions=False)


def simulate(*args, stdin=None):
    """What `tenure simulate -o json` prints, with its exit status and its complaints."""
    result = run("simulate", "-o", "json", "--now", NOW, *args, stdin=stdin)
    found = json.loads(result.stdout or '{"pods": []}')
    placed = {pod["name"]: pod["node"] for pod in found["pods"]}
    return found | {"placed": placed, "status": result.exit_code, "said": result.stderr}
