"""A group's key: `namespace/name/Kind.scope`, or `namespace/name` for scheduler-plugins' PodGroup.

The scope tells apart the groups of different APIs, and the runs of a controller.
"""


def group_key(namespace: str, name: str, kind: str, scope: str) -> str:
    return f"{namespace}/{name}/{kind}.{scope}"


def kind_of_group(key: str) -> str:
    return "".join(key.split("/", 2)[2:]).partition(".")[0] or "PodGroup"


def name_of_group(key: str) -> str:
    """With its namespace."""
    return "/".join(key.split("/", 2)[:2])


def group_title(key: str) -> str:
    return f"{kind_of_group(key)} {name_of_group(key)}"
