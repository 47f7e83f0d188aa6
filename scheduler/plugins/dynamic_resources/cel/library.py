"""The CEL library, loaded on first use. It checks no types: the API server has done that."""

from functools import cache
from typing import TYPE_CHECKING

from scheduler.plugins.dynamic_resources.cel import functions, tree

if TYPE_CHECKING:
    from cel_expr_python import cel

_CONFIG = """
extensions:
- name: bindings
- name: lists
- name: optional
- name: regex
- name: sets
- {name: strings, version: 2}
- name: two-var-comprehensions
"""


@cache
def _environment() -> "cel.Env":
    from cel_expr_python import cel
    from google.protobuf.descriptor_pool import DescriptorPool

    parameters = [cel.Type.STRING, cel.Type.LIST]
    overload = cel.Overload("kubernetes", cel.Type.DYN, parameters, impl=functions.call)
    return cel.NewEnv(
        # The default pool would let a selector make any message that this process has loaded.
        descriptor_pool=DescriptorPool(),
        config=cel.NewEnvConfigFromYaml(_CONFIG),
        variables={"device": cel.Type.DYN},
        functions=[cel.FunctionDecl("kubernetes", [overload])],
    )


def parse(expression: str) -> tree.Expr:
    return tree.decode(_environment().compile(expression, disable_check=True).serialize())


def program(root: tree.Expr) -> "cel.Expression":
    return _environment().deserialize(tree.encode(root))
