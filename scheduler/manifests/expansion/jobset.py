from collections.abc import Iterator
from hashlib import sha1

from scheduler.manifests.expansion.parts import (
    NotExpandedError,
    check_count,
    child,
    exclusive,
    marked,
    required,
)
from scheduler.manifests.shapes import Manifest, WorkloadSpec
from scheduler.objects.groups import jobset
from scheduler.objects.meta import Fields, ObjectMeta

_BY_NODE_SELECTOR = "alpha.jobset.sigs.k8s.io/node-selector"


class _JobTemplate(Fields, frozen=True):
    metadata: ObjectMeta
    spec: WorkloadSpec


class _ReplicatedJob(Fields, frozen=True):
    name: str
    replicas: int
    template: _JobTemplate


class _Spec(Fields, frozen=True):
    replicated_jobs: tuple[_ReplicatedJob, ...]


class JobSet(Fields, frozen=True):
    metadata: ObjectMeta
    spec: _Spec


def children(meta: Manifest, spec: Manifest) -> Iterator[Manifest]:
    jobs = required(spec, "replicatedJobs", "spec")
    check_count(total := sum(each.get("replicas", 1) for each in jobs), "spec.replicatedJobs")
    for place, each in enumerate(jobs):
        path = f"spec.replicatedJobs[{place}]"
        role, job = required(each, "name", path), required(each, "template", path)
        template = required(
            required(job, "spec", f"{path}.template"), "template", f"{path}.template.spec"
        )
        template["spec"].setdefault("restartPolicy", "OnFailure")
        notes = meta.get("annotations", {}) | job.get("metadata", {}).get("annotations", {})
        if _BY_NODE_SELECTOR in notes:
            raise NotExpandedError(f"the annotation {_BY_NODE_SELECTOR}")
        for index in range(each.get("replicas", 1)):
            name = f"{meta['name']}-{role}-{index}"
            key = sha1(f"{meta['namespace']}/{name}".encode(), usedforsecurity=False).hexdigest()
            labels = {jobset.NAME: meta["name"], jobset.ROLE: role, jobset.JOB_KEY: key}
            labels |= {jobset.JOB_INDEX: str(index), jobset.ATTEMPT: "0"}
            labels |= {
                jobset.REPLICAS: str(each.get("replicas", 1)),
                jobset.ALL_REPLICAS: str(total),
            }
            own = exclusive(
                marked(template, labels), jobset.JOB_KEY, key, notes.get(jobset.EXCLUSIVE)
            )
            yield child(
                "batch/v1",
                "Job",
                name,
                {"completionMode": "Indexed"} | job["spec"] | {"template": own},
            )
