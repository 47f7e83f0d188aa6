"""Protobuf messages of which only some fields are declared. The others are kept as they came."""

from functools import cached_property
from typing import Any


class Schema:
    """For each message, its fields' numbers and types. `[]` after a type makes it repeated."""

    def __init__(self, **messages: dict[str, tuple[int, str]]) -> None:
        self._messages = messages

    @cached_property
    def classes(self) -> dict[str, Any]:
        # Only a cluster with devices pays for loading it.
        from google.protobuf import descriptor_pb2, message_factory

        file = descriptor_pb2.FileDescriptorProto(name="schema")
        for message, fields in self._messages.items():
            add = file.message_type.add(name=message).field.add
            for name, (number, spelt) in fields.items():
                kind, repeated, _ = spelt.partition("[]")
                field = add(name=name, number=number)
                field.label = field.LABEL_REPEATED if repeated else field.LABEL_OPTIONAL
                if kind in self._messages:
                    field.type, field.type_name = field.TYPE_MESSAGE, kind
                else:
                    field.type = field.Type.Value(f"TYPE_{kind.upper()}")
        return message_factory.GetMessages([file])
