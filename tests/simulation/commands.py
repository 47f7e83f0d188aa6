"""Runs `tenure simulate` and `tenure explain` in this process, on manifests."""

import json

from typer.testing import CliRunner

from scheduler.cli import app

NOW, NOON = "2030-01-01T12:00:00Z", 1893499200


def invoke(*args, objects=()):
    """The objects are its standard input."""
    text = json.dumps({"apiVersion": "v1", "kind": "List", "items": list(objects)})
    return CliRunner().invoke(app, list(map(str, args)), input=text, catch_exceptions=False)


def _found(*args, objects):
    result = invoke(*args, "--now", NOW, "-o", "json", objects=objects)
    assert (result.exit_code, result.stderr) == (0, "")
    return json.loads(result.stdout)


def simulate(objects, *args):
    return _found("simulate", "-", *args, objects=objects)


def explain(objects, *args):
    return _found("explain", "--from", "-", *(args or ["p"]), objects=objects)


def fates(findings):
    return {each["name"]: each["node"] for each in findings["pods"]}


def written(folder, *objects):
    path = folder / "objects.json"
    path.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}))
    return path


def owned(kind="ReplicaSet", name="owner"):
    """A pod's `metadata`."""
    version = "v1" if kind == "Node" else "apps/v1"
    owner = {"apiVersion": version, "kind": kind, "name": name, "uid": name, "controller": True}
    return {"ownerReferences": [owner]}
