"""Revokes the superusers' tokens, by moving their roles to a new generation.

Running brokers first learn the new roles from a dynamic setting. Then the Secrets get new tokens, and the old admin
role goes. The old roles of brokers and proxies stay until the last pod that may have connected with them is replaced.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta

from pulsar_operator.api import znodes
from pulsar_operator.api.observation import Metadata, Observation
from pulsar_operator.api.record import Record
from pulsar_operator.api.security import Authentication
from pulsar_operator.pki import keys, tokens
from pulsar_operator.plan.identity import trusted_metadata
from pulsar_operator.plan.metadata import stored_document
from pulsar_operator.plan.trust import running_trust
from pulsar_operator.render.blueprint import Blueprint
from pulsar_operator.render.broker_conf import HOLDERS, ROLES_KEY, superuser

# The longest that a revoked token works for the sake of the operator's own calls.
GRACE = timedelta(seconds=10)
_GENERATION, _REVISION, SINCE = "superusers.generation", "superusers.revision", "superusers.since"
# Any superuser can set these, and new brokers would start with them.
_BROKER_CLIENT_KEYS = ("brokerClientAuthenticationPlugin", "brokerClientAuthenticationParameters")


@dataclass(frozen=True)
class Generation:
    number: int
    is_fresh: bool
    """It began less than GRACE ago."""


def revocation(
    seen: Observation, stored: dict[str, bytes], authentication: Authentication, record: Record
) -> dict[str, bytes]:
    """What the keys Secret must hold. The record's copy of the number covers a Secret restored from a backup."""
    revision = (authentication.admin_token_revision or "").encode()
    number = generation_of(seen, stored, record).number
    kept = {_GENERATION: str(number).encode()} if number > 1 else {}
    if not authentication.enabled or not revision or revision == stored.get(_REVISION):
        return kept
    if seen.names.keys_secret not in seen.objects["Secret"]:
        return kept | {_REVISION: revision}
    return {_REVISION: revision, _GENERATION: str(number + 1).encode(), SINCE: seen.now.isoformat().encode()}


def generation_of(seen: Observation, stored: dict[str, bytes], record: Record) -> Generation:
    is_fresh = SINCE in stored and abs(seen.now - datetime.fromisoformat(stored[SINCE].decode())) < GRACE
    return Generation(max(int(stored.get(_GENERATION, b"1")), record.superuser_generation), is_fresh)


def _set_roles(metadata: Metadata) -> set[str]:
    listed = str(stored_document(metadata, znodes.DYNAMIC_SETTINGS).get(ROLES_KEY, ""))
    return {role.strip() for role in listed.split(",")} - {""}


def _roles(generation: int) -> set[str]:
    return {superuser(generation, holder) for holder in HOLDERS}


def generation_in_use(seen: Observation, record: Record, wanted: Generation, key: keys.Key) -> int:
    """That of the tokens in the Secrets. It stays behind until the running brokers would accept the new ones."""
    metadata = trusted_metadata(seen, record)
    if metadata and (not wanted.is_fresh or _roles(wanted.number) <= _set_roles(metadata)):
        return wanted.number
    role = tokens.role_of(seen.secret(seen.names.broker_secret).get("token", b""), key)
    running = (trust.generation for trust in running_trust(seen))
    unrevoked = (number for number in running if record.superuser_generation <= number <= wanted.number)
    return next((number for number in unrevoked if role == superuser(number, "broker")), wanted.number)


def role_settings(seen: Observation, cluster: Blueprint, wanted: Generation, metadata: Metadata) -> dict[str, str]:
    """Dynamic settings to enforce; an empty value removes one. What they replace is never restored."""
    if not cluster.spec.security.authentication.enabled:
        return {}
    present, roles = _set_roles(metadata), _roles(wanted.number)
    earlier = {trust.generation for trust in running_trust(seen) if trust.generation < wanted.number}
    if not earlier:
        return {ROLES_KEY: ""} if wanted.number > 1 or not roles <= present else {}
    roles |= {superuser(number, holder) for number in earlier for holder in ("broker", "proxy")}
    roles |= {role.strip() for role in cluster.spec.brokers.config.get(ROLES_KEY, "").split(",")} - {""}
    outgoing = superuser(wanted.number - 1, "admin")
    # The operator's calls change tokens in the pass after the Secret did, and moves under way keep the old one.
    token = seen.secret(seen.names.admin_secret).get("token", b"")
    is_needed = seen.relocating or tokens.claimed_role(token) == outgoing
    if wanted.is_fresh and is_needed and (outgoing in present or not present):
        roles.add(outgoing)
    return {ROLES_KEY: ",".join(sorted(roles))} | dict.fromkeys(_BROKER_CLIENT_KEYS, "")
