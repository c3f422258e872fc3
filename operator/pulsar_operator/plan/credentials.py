"""The three Secrets: keys that outlive the resource, what brokers mount, and what an administrator connects with."""

import base64
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from pulsar_operator.api.actions import Action, Announce, Store
from pulsar_operator.api.errors import Refusal, name_taken
from pulsar_operator.api.fields import Object
from pulsar_operator.api.names import Component, Names, is_ours
from pulsar_operator.api.observation import Observation, secret_data
from pulsar_operator.api.record import Record
from pulsar_operator.api.security import Security
from pulsar_operator.pki import certificates, keys, tokens
from pulsar_operator.pki.certificates import Pair
from pulsar_operator.render.blueprint import Blueprint, digest, unowned
from pulsar_operator.render.broker_conf import superuser

Data = dict[str, bytes]


@dataclass(frozen=True)
class Credentials:
    keys: Data
    broker: Data
    admin: Data

    @property
    def trust(self) -> str:
        return digest([self.broker.get(name, b"").hex() for name in ("ca.crt", "token.pub")])


def _keys(seen: Observation) -> Data:
    """Made even while TLS or tokens are off, and never replaced."""
    if seen.names.keys_secret not in seen.objects["Secret"]:
        authority = certificates.new_authority(seen.names.name, seen.now)
        return {
            "ca.crt": authority.certificate,
            "ca.key": authority.key,
            "token.key": keys.private_pem(keys.generate()),
        }
    secret = seen.objects["Secret"][seen.names.keys_secret]
    if "token.key" not in secret.get("data", {}) and not is_ours(secret):
        raise name_taken(secret)
    return secret_data(secret)


def needed_hosts(names: Names) -> list[str]:
    return [names.host(Component.BROKER), *(f"*.{domain}" for domain in names.broker_domains)]


def _own_certificate(seen: Observation, stored: Data) -> tuple[Pair, bytes]:
    names, mounted = seen.names, seen.secret(seen.names.broker_secret)
    service = names.of(Component.BROKER)
    hosts = [
        *needed_hosts(names),
        service,
        f"{service}.{names.namespace}",
        f"{service}.{names.namespace}.svc",
        "localhost",
    ]
    current, authority = Pair(mounted.get("tls.crt", b""), mounted.get("tls.key", b"")), stored["ca.crt"]
    # Brokers read the files again every five minutes, so a renewal restarts nothing.
    with suppress(ValueError):
        return certificates.checked(current, authority, hosts, seen.now + certificates.CERTIFICATE_LIFE / 3), authority
    issued = certificates.issue(Pair(authority, stored["ca.key"]), hosts, seen.now)
    return certificates.checked(issued, authority, hosts, seen.now + certificates.CERTIFICATE_LIFE / 3), authority


def _users_certificate(seen: Observation, secret_name: str) -> tuple[Pair, bytes]:
    field = f"spec.security.tls.secretName: Secret {secret_name}"
    if not seen.user_tls_secret:
        raise Refusal(f"{field} does not exist in this namespace; create it", "CertificateUnusable")
    data = secret_data(seen.user_tls_secret)
    pair, authority = Pair(data.get("tls.crt", b""), data.get("tls.key", b"")), data.get("ca.crt", b"")
    try:
        return certificates.checked(pair, authority, needed_hosts(seen.names), seen.now), authority
    except ValueError as error:
        raise Refusal(f"{field}: {error}", "CertificateUnusable") from None


def credentials_for(seen: Observation, security: Security, record: Record) -> Credentials:
    names, stored = seen.names, _keys(seen)
    broker: Data = {}
    admin: Data = {}
    try:
        if security.tls.enabled:
            theirs = security.tls.secret_name
            pair, authority = _users_certificate(seen, theirs) if theirs else _own_certificate(seen, stored)
            broker |= {"tls.crt": pair.certificate, "tls.key": pair.key, "ca.crt": authority}
            admin |= {"ca.crt": authority}
        if security.authentication.enabled:
            key = keys.load(stored["token.key"])
            broker["token.pub"] = keys.public_der(key.public_key())
            for holder, data in (("broker", broker), ("admin", admin)):
                current = seen.secret(names.of(holder)).get("token", b"")
                data["token"] = tokens.keep_or_issue(current, superuser(record, holder), key)
    except (KeyError, ValueError, TypeError):
        raise Refusal(
            f"Secret {names.keys_secret} was edited, or its authority is about to expire. Restore it; "
            "or delete it to get new keys, after which every client needs a new token and ca.crt",
            "KeysUnusable",
        ) from None
    return Credentials(stored, broker, admin)


def _encoded(data: Data) -> dict[str, str]:
    return {name: base64.b64encode(value).decode() for name, value in data.items()}


def store_keys(seen: Observation, credentials: Credentials, record: Record) -> Iterator[Action]:
    name = seen.names.keys_secret
    if name not in seen.objects["Secret"]:
        yield Store(unowned(seen.names, "Secret", name, Component.BROKER, data=_encoded(credentials.keys)), None)
        if not record.bootstrap:
            yield Announce("KeysReplaced", f"Secret {name} was gone: clients need a new token and ca.crt", True)


def secrets(seen: Observation, cluster: Blueprint, credentials: Credentials, has_old_brokers: bool) -> list[Object]:
    names, urls = cluster.names, {name: url.encode() for name, url in cluster.urls.items()}
    # Brokers of an earlier revision go on reading their files after a feature is switched off.
    mounted = (seen.secret(names.broker_secret) if has_old_brokers else {}) | credentials.broker
    return [
        cluster.child("Secret", names.broker_secret, Component.BROKER, data=_encoded(mounted)),
        cluster.child("Secret", names.admin_secret, Component.BROKER, data=_encoded(urls | credentials.admin)),
    ]
