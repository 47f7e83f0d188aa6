"""The pods and groups that operators write, with the labels and annotations of their source."""

from tests.builders import REQUIRED, batch, pod, pod_group

SP = "scheduling.x-k8s.io/pod-group"
GPU = "nvidia.com/gpu"


def controlled_by(kind, name, version="apps/v1", uid=None):
    owner = {"apiVersion": version, "kind": kind, "name": name, "uid": uid or f"uid-{name}"}
    return {"ownerReferences": [owner | {"controller": True}]}


def kubeflow_pod(job, role, number, operator="pytorchjob-controller", **fields):
    labels = {"job-name": job, "operator-name": operator, "replica-index": str(number)}
    labels |= {"job-role": role} if operator == "mpi-operator" else {"replica-type": role}
    labels = {f"training.kubeflow.org/{key}": value for key, value in labels.items()}
    joins = {} if "annotations" in fields else {SP: job}
    return pod(f"{job}-{role}-{number}", labels=labels | joins, **batch() | fields)


def mpi_workers(workers, **fields):
    """Each with 8 GPUs, for a launcher of 3 CPUs."""
    group = pod_group("mpi", workers + 1, minResources={GPU: str(8 * workers), "cpu": "3"})
    return [
        group,
        *(
            kubeflow_pod("mpi", "worker", n, "mpi-operator", gpu=8, **fields)
            for n in range(workers)
        ),
    ]


def mpi_launcher(**fields):
    return kubeflow_pod("mpi", "launcher", 0, "mpi-operator", cpu=3, **fields)


def ray_cluster(workers):
    def member(name, kind, **fields):
        labels = {"ray.io/cluster": "ray", "ray.io/node-type": kind, SP: "ray"}
        return pod(name, labels=labels, scheduler="scheduler-plugins-scheduler", **fields)

    group = pod_group("ray", workers + 1, minResources={GPU: str(8 * workers), "cpu": "1"})
    others = (member(f"ray-gpu-worker-{n}", "worker", gpu=8) for n in range(workers))
    return [group, member("ray-head", "head", cpu=1), *others]


def spark_application(executors, **fields):
    """A driver of 1 CPU, and executors of 2."""
    group = pod_group("spark-pg", 1, minResources={"cpu": str(1 + 2 * executors)})
    labels = {"spark-role": "driver", SP: "spark-pg"}
    return [group, pod("spark-driver", cpu=1, labels=labels, **batch() | fields)]


def spark_executor(number, **fields):
    labels = {"spark-role": "executor", SP: "spark-pg"}
    return pod(f"spark-exec-{number}", cpu=2, labels=labels, **batch() | fields)


def exclusive(label, value, topology_key):
    def term(*requirements):
        return [{"labelSelector": {"matchExpressions": requirements}, "topologyKey": topology_key}]

    own = {"key": label, "operator": "In", "values": [value]}
    others = {"key": label, "operator": "Exists"}, own | {"operator": "NotIn"}
    return {"podAffinity": {REQUIRED: term(own)}, "podAntiAffinity": {REQUIRED: term(*others)}}


def lws_pod(replica, number, size, exclusive_in=None, **fields):
    """The leader has the number 0."""
    leader, prefix = f"llm-{replica}", "leaderworkerset.sigs.k8s.io/"
    labels = {
        "name": "llm",
        "group-index": replica,
        "group-key": f"k{replica}",
        "worker-index": number,
    }
    notes = {f"{prefix}size": str(size)} | fields.pop("annotations", {})
    if exclusive_in:
        notes[f"{prefix}exclusive-topology"] = exclusive_in
        fields["affinity"] = exclusive(f"{prefix}group-key", f"k{replica}", exclusive_in)
    labels = {prefix + key: str(value) for key, value in labels.items()}
    return pod(
        f"{leader}-{number}" if number else leader, labels=labels, annotations=notes, **fields
    )


def jobset_job(role, size, jobs, *, index=0, replicas=1, labels=None, exclusive_in=None, **fields):
    """One of so many `jobs` in all, with `size` pods."""
    name, prefix = f"set-{role}-{index}", "jobset.sigs.k8s.io/"
    own = {"jobset-name": "set", "jobset-uid": "u", "restart-attempt": 0, "job-key": name}
    own |= {"replicatedjob-name": role, "replicatedjob-replicas": replicas, "global-replicas": jobs}
    if exclusive_in:
        fields["affinity"] = exclusive(f"{prefix}job-key", name, exclusive_in)
    labels = {prefix + key: str(value) for key, value in own.items()} | (labels or {})
    job = indexed_job(name, size, labels=labels, **fields)
    return job | {"metadata": job["metadata"] | {"labels": labels}}


def indexed_job(name, size, **fields):
    template = pod("", **batch() | fields)
    meta = {
        x: template["metadata"][x] for x in ("labels", "annotations") if x in template["metadata"]
    }
    spec = {"completionMode": "Indexed", "parallelism": size, "completions": size}
    spec["template"] = {"metadata": meta, "spec": template["spec"]}
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": name, "namespace": "default"},
        "spec": spec,
    }


def pods_of(job, numbers=None, uid=None):
    """As the Job's controller would make them."""
    name, template = job["metadata"]["name"], job["spec"]["template"]
    meta = (
        template["metadata"]
        | {"namespace": "default"}
        | controlled_by("Job", name, "batch/v1", uid)
    )
    return [
        {
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": meta | {"name": f"{name}-{n}"},
            "spec": template["spec"],
        }
        for n in numbers or range(job["spec"]["parallelism"])
    ]


def with_uid(job):
    return job | {"metadata": job["metadata"] | {"uid": f"uid-{job['metadata']['name']}"}}


def volcano_group(name, minimum, **spec):
    return pod_group(name, minimum, **spec) | {"apiVersion": "scheduling.volcano.sh/v1beta1"}


def volcano_pod(group, task, number, **fields):
    notes = {"scheduling.k8s.io/group-name": group, "volcano.sh/task-spec": task}
    return pod(f"{group}-{task}-{number}", annotations=notes, **fields)


def volcano_crd(*, status_subresource):
    schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    version = {
        "name": "v1beta1",
        "served": True,
        "storage": True,
        "schema": {"openAPIV3Schema": schema},
    }
    version["subresources"] = {"status": {}} if status_subresource else {}
    spec = {"group": "scheduling.volcano.sh", "scope": "Namespaced", "versions": [version]}
    spec["names"] = {"kind": "PodGroup", "plural": "podgroups"}
    kind = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition"}
    return kind | {"metadata": {"name": "podgroups.scheduling.volcano.sh"}, "spec": spec}


# By project, what marks a pod as one of a gang of two.
MARKS = {
    "tenure": {"annotations": {"tenure/gang": "g", "tenure/gang-size": "2"}},
    "kueue": {
        "labels": {"kueue.x-k8s.io/pod-group-name": "g"},
        "annotations": {"kueue.x-k8s.io/pod-group-total-count": "2"},
    },
    "koordinator": {
        "annotations": {
            "gang.scheduling.koordinator.sh/name": "g",
            "gang.scheduling.koordinator.sh/min-available": "2",
            "gang.scheduling.koordinator.sh/groups": '["default/g"]',
        }
    },
    "coscheduling": {
        "labels": {
            "pod-group.scheduling.sigs.k8s.io/name": "g",
            "pod-group.scheduling.sigs.k8s.io/min-available": "2",
        }
    },
}
