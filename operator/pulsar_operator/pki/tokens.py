"""Tokens. Brokers get only the public key, so no Pulsar pod can mint one."""

from datetime import UTC, datetime, timedelta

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


def keep_or_renew(current: bytes, role: str, key: Key, lifetime: timedelta, now: datetime) -> tuple[bytes, datetime]:
    """A token with at least half of its life ahead, and when it expires."""
    try:
        claims = jwt.decode(current, key.public_key(), [ALGORITHM], {"verify_exp": False, "require": ["exp", "sub"]})
        expires = datetime.fromtimestamp(claims["exp"], UTC)
        if claims["sub"] == role and lifetime / 2 < expires - now <= lifetime:
            return current, expires
    except jwt.InvalidTokenError:
        pass
    expires = (now + lifetime).replace(microsecond=0)
    return jwt.encode({"sub": role, "exp": expires}, key, ALGORITHM).encode(), expires
