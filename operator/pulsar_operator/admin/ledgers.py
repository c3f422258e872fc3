"""Reads a ledger's znode: a line with the format's version, then BookKeeper's LedgerMetadataFormat."""

import io
import re
from datetime import datetime
from urllib.parse import unquote

from google.protobuf import proto
from google.protobuf.empty_pb2 import Empty
from google.protobuf.message import DecodeError

from pulsar_operator.admin.protobuf import fields_of
from pulsar_operator.api.ledgers import Ledger

HEADER = b"BookieMetadataFormatVersion\t3\n"
_WRITE_QUORUM, _LENGTH, _STATE, _SEGMENT, _ACK_QUORUM, _PROPERTY = 1, 3, 5, 6, 9, 11
_CLOSED = 3
_OWNERS = (b"pulsar/managed-ledger", b"pulsar/compactedTopic", b"pulsar/schemaId", b"pulsar/delayedIndexTopic")


def _topic(properties: list[bytes]) -> str:
    values = {pair[1][0]: b"".join(pair[2]) for pair in map(fields_of, map(Empty.FromString, properties))}
    name = next((values[key] for key in _OWNERS if key in values), b"no topic").decode(errors="replace")
    return unquote(re.sub(r"^([^/]+/[^/]+)/persistent/", r"persistent://\1/", name))[:200]


def read_ledger(path: str, data: bytes, modified: datetime | None = None) -> Ledger:
    """Raises ValueError unless all of it is understood, since a ledger that is skipped could be a last copy."""
    try:
        if not data.startswith(HEADER):
            raise DecodeError
        fields = fields_of(proto.parse_length_prefixed(Empty, io.BytesIO(data[len(HEADER) :])))
        segments = (fields_of(Empty.FromString(segment)) for segment in fields[_SEGMENT])
        ensembles = [[bookie.decode() for bookie in segment[1]] for segment in segments]
        return Ledger(
            id=int(re.sub(r"\D", "", path)),
            topic=_topic(fields[_PROPERTY]),
            write_quorum=fields[_WRITE_QUORUM][0],
            ack_quorum=fields[_ACK_QUORUM][0],
            ensembles=[ensembles[0], *ensembles[1:]],
            length=fields[_LENGTH][0] if fields[_STATE] == [_CLOSED] else None,
            modified=modified,
        )
    except (DecodeError, LookupError, TypeError, ValueError):
        raise ValueError(f"the ledger at {path} is not in BookKeeper's metadata format 3") from None
