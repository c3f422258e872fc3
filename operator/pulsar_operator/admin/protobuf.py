"""Protocol buffers by field number. The few messages that the operator handles do not justify generated classes."""

from collections import defaultdict
from typing import Any

from google.protobuf.empty_pb2 import Empty
from google.protobuf.unknown_fields import UnknownFieldSet
from google.protobuf.wrappers_pb2 import UInt64Value


def fields_of(message: Empty | None) -> dict[int, list[Any]]:
    fields = defaultdict(list)
    unknown: Any = UnknownFieldSet(message or Empty())
    for field in unknown:
        fields[field.field_number].append(field.data)
    return fields


def encode(fields: dict[int, int | bytes]) -> bytes:
    """The wrapper type writes its value after a tag of one byte, and nothing for 0."""

    def varint(number: int) -> bytes:
        return UInt64Value(value=number).SerializeToString()[1:] or b"\0"

    return b"".join(
        varint(key << 3) + varint(value)
        if isinstance(value, int)
        else varint(key << 3 | 2) + varint(len(value)) + value
        for key, value in fields.items()
    )
