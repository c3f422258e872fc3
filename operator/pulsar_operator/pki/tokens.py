"""Tokens. Brokers get only the public key, so no Pulsar pod can mint one."""

import jwt

from pulsar_operator.pki.keys import Key

ALGORITHM = "ES256"


def role_of(token: bytes, key: Key) -> str | None:
    """None unless `key` signed it."""
    try:
        return jwt.decode(token, key.public_key(), algorithms=[ALGORITHM]).get("sub")
    except jwt.InvalidTokenError:
        return None


def claimed_role(token: bytes) -> str | None:
    try:
        return jwt.decode(token, options={"verify_signature": False}).get("sub")
    except jwt.InvalidTokenError:
        return None


def keep_or_issue(current: bytes, role: str, key: Key) -> bytes:
    """Signatures are random, so issuing anew on each pass would rewrite the Secret."""
    claims = {"sub": role}
    try:
        if jwt.decode(current, key.public_key(), algorithms=[ALGORITHM]) == claims:
            return current
    except jwt.InvalidTokenError:
        pass
    return jwt.encode(claims, key, ALGORITHM).encode()
