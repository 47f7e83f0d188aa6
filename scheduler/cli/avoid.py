"""`tenure avoid`."""

from typing import Annotated

import typer
from typer import Argument, Option

from scheduler.cli.options import Context, Kubeconfig, Namespace, ending_on
from scheduler.config.errors import printable


def avoid(
    node: Annotated[str, Argument(metavar="NODE")],
    controller: Annotated[str, Argument(metavar="KIND/NAME", help="Such as job/train or rs/web.")],
    namespace: Namespace = None,
    reason: Annotated[str, Option(metavar="TEXT", help="Kept in the annotation.")] = "",
    remove: Annotated[bool, Option("--remove", help="Stop avoiding.")] = False,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Keep a controller's new pods off a node, unless they fit nowhere else."""
    kind, _, name = controller.partition("/")
    if not (kind and name):
        raise typer.BadParameter(f"{controller!r} is not KIND/NAME, such as job/train")
    import asyncio

    from scheduler.kube.avoid import AvoidError, controllers, edit
    from scheduler.kube.client import ApiError, Client
    from scheduler.kube.credentials import CredentialsError, find_credentials

    async def annotate() -> str:
        credentials = find_credentials(kubeconfig, context)
        async with Client(credentials) as client:
            where = namespace or credentials.namespace
            owners = await controllers(client, where, kind, name, may_be_gone=remove)
            had = await edit(client, node, owners, reason, remove=remove)
        verb = "avoids" if not remove else "no longer avoids" if had else "did not avoid"
        return f"Node {node} {verb} {', '.join(f'{each.kind} {each.name}' for each in owners)}."

    with ending_on(AvoidError, CredentialsError, ApiError):
        typer.echo(printable(asyncio.run(annotate())))
