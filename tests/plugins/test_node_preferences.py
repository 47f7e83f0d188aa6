import json

from scheduler.framework.reports import Notice
from scheduler.objects.avoid_pods import ANNOTATION
from tests.builders import container, node, pod
from tests.world import GATED, scored

JOB = {"apiVersion": "batch/v1", "kind": "Job", "name": "train", "uid": "1", "controller": True}


def avoiding(name, controller, **fields):
    entries = {"preferAvoidPods": [{"podSignature": {"podController": controller}}]}
    return node(name, annotations={ANNOTATION: json.dumps(entries)}, **fields)


def test_a_node_that_avoids_a_controller_takes_its_pods_only_when_no_other_can(world):
    world.add(avoiding("large", JOB, cpu=64), avoiding("small", JOB | {"uid": "2"}, cpu=2))
    world.add(*(pod(f"p{n}", cpu=1, metadata={"ownerReferences": [JOB]}) for n in range(3)))
    assert [world.node_of(f"p{n}") for n in range(3)] == ["small", "small", "large"]

    world.change(node("large", cpu=64, annotations={}))
    world.delete("p0")
    world.add(pod("p3", cpu=1, metadata={"ownerReferences": [JOB]}))
    assert world.node_of("p3") == "large"


def test_a_malformed_annotation_is_ignored_with_one_warning(world):
    broken = {ANNOTATION: '{"preferAvoidPods": [{}]}'}
    world.add(node("n1", annotations=broken), pod("p", metadata={"ownerReferences": [JOB]}))
    world.change(node("n1", cpu=8, annotations=broken))

    assert world.node_of("p") == "n1"
    (notice,) = [each for each in world.reports if isinstance(each, Notice)]
    assert "missing required field `podSignature`" in notice.message


def test_an_image_counts_by_its_size_and_by_how_many_nodes_have_it():
    def having(name, *images):
        listed = [{"names": [image], "sizeBytes": 1000 * 2**20} for image in images]
        return node(name, status={"images": listed})

    nodes = (
        having("both", "host:5000/a:latest", "b:1"),
        having("one", "b:1"),
        having("other", "b:2"),
        node("none"),
    )
    containers = [container("a", image="host:5000/a"), container("b", image="b:1")]
    assert scored("ImageLocality", *nodes, pod("p", containers=containers, **GATED)) == [
        36,
        24,
        0,
        0,
    ]
