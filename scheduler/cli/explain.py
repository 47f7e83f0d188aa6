"""`tenure explain`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from scheduler.cli.options import (
    ConfigFile,
    Context,
    Kubeconfig,
    Namespace,
    Now,
    Output,
    clock,
    ending_on,
)
from scheduler.cli.terminal import complain, progress, show, show_json

if TYPE_CHECKING:
    from scheduler.simulation.explain.explanation import Explanation


def explain(
    pod: Annotated[
        str | None,
        Argument(metavar="POD", help="NAME, NAMESPACE/NAME, job/NAME or podgroup/NAME."),
    ] = None,
    namespace: Namespace = None,
    filename: Annotated[
        Path | None,
        Option("--filename", "-f", metavar="FILE", help="A pod or workload not yet submitted."),
    ] = None,
    source: Annotated[
        list[Path] | None,
        Option("--from", metavar="FILE", help="Manifests or a snapshot, in place of the cluster."),
    ] = None,
    output: Output = "text",
    now: Now = None,
    config: ConfigFile = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Say when a pod or a job will start, or why it will not."""
    if not (pod or filename):
        raise typer.BadParameter("give a pod's name, or -f with a file")
    time = clock(now)
    from scheduler.cli.loading import loaded
    from scheduler.config.errors import ConfigError
    from scheduler.framework.points import PluginError
    from scheduler.manifests.sources import from_paths
    from scheduler.simulation.explain import answer as explaining
    from scheduler.simulation.explain.subject import first_of_job, pod_key

    with ending_on(ConfigError, PluginError, OSError), progress() as tell:
        try:
            simulator, home = loaded(source, config, kubeconfig, context, time, tell)
        except PermissionError as error:
            if source or filename or not pod:
                raise
            return _show(
                _from_its_namespace(pod, namespace, kubeconfig, context, time, error), output
            )
        home = namespace or home
        complaints, known = len(simulator.findings.errors), simulator.findings.not_simulated
        arrived = simulator.load(from_paths([filename]), home, at_least=1) if filename else []
        key = pod_key(pod, home) if pod else next((each.key for each in arrived), "")
        subject, job = simulator.world.pod(key), None
        # A namespace may be called job. Its pod is meant, unless another namespace is given.
        if key == pod and (namespace or not subject):
            job = first_of_job(
                simulator.world.pods(), key, home, simulator.world.engine.precedence.rank
            )
            subject = job or subject
        complain("warning", simulator.findings.warnings)
        complain("error", simulator.findings.errors)
        if len(simulator.findings.errors) > complaints:
            raise typer.Exit(1)
        if subject is None or subject.finished or (subject.terminating and not subject.node_name):
            absent = f"there is no pending or running pod {key}"
            if key.startswith(("job/", "podgroup/")):
                absent = f"{key} has no pending or running pod in the namespace {home}"
            new = (x for x in simulator.findings.not_simulated if x not in known)
            causes = (f"{x.kind} {x.key} is not simulated: {x.cause}" for x in new)
            cause = next(causes, "has no pod that would be pending")
            raise ConfigError(absent if pod else f"{filename}: {cause}")
        tell("judging")
        answer = explaining.explain(
            simulator.world, simulator.loader, subject, copies=bool(filename)
        )
        if job:
            answer.notes.append(f"This is about its pod {job.key}.")
        if not pod and len(arrived) > 1:
            note = f"This is about {key} alone, of the file's {len(arrived):,} pods."
            answer.notes.append(f"{note} tenure simulate places them all.")
    _show(answer, output)
    raise typer.Exit(bool(simulator.findings.errors and source))


def _show(answer: "Explanation", output: str) -> None:
    from scheduler.simulation.render.explanation_text import opening, sections

    if output == "json":
        show_json(answer)
    else:
        show(opening(answer), sections(answer))


def _from_its_namespace(
    name: str,
    namespace: str | None,
    kubeconfig: Path | None,
    context: str | None,
    time: float,
    lacking: PermissionError,
) -> "Explanation":
    import asyncio

    from scheduler.config.errors import ConfigError
    from scheduler.queue.sources import UnreadableError, from_cluster
    from scheduler.simulation.explain.recorded import recorded
    from scheduler.simulation.explain.subject import first_of_job, pod_key
    from scheduler.simulation.load.live import credentials_for

    credentials = credentials_for(kubeconfig, context)
    home = namespace or credentials.namespace
    key, living = pod_key(name, home), "status.phase!=Succeeded,status.phase!=Failed"
    # Its first part is a kind or else another namespace.
    for scope in dict.fromkeys((home, key.partition("/")[0])):
        try:
            pods = asyncio.run(from_cluster(credentials, scope, living))
        except UnreadableError:
            if scope == home == key.partition("/")[0]:
                raise lacking from None
            continue
        pods = [pod for pod in pods if pod.node_name or not pod.terminating]
        found = next((pod for pod in pods if pod.key == key), None)
        if found := found or first_of_job(pods, name, scope, lambda pod: pod.created_at):
            return recorded(found, pods, time, str(lacking))
    raise ConfigError(f"you can see no pending or running pod of {name} ({lacking})")
