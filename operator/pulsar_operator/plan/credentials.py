"""The Secrets: keys that outlive the resource, what brokers mount, and what administrators and scrapers use."""

import base64
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta

from pulsar_operator.api.actions import Action, Announce, Patch, Store
from pulsar_operator.api.cluster import ClusterSpec
from pulsar_operator.api.errors import Refusal, name_taken
from pulsar_operator.api.fields import Object
from pulsar_operator.api.names import Component, Names, is_ours
from pulsar_operator.api.observation import Observation, secret_data
from pulsar_operator.api.record import Record
from pulsar_operator.pki import certificates, keys, tokens
from pulsar_operator.pki.certificates import Pair
from pulsar_operator.plan import superusers
from pulsar_operator.plan.proxy import certificate_for
from pulsar_operator.plan.rotation import CLIENT_DELAY, PROGRESS_KEYS, Mounted, Rotation
from pulsar_operator.plan.trust import Trust, has_outdated_trust, running_trust
from pulsar_operator.render.blueprint import Blueprint, digest, unowned
from pulsar_operator.render.broker_conf import METRICS_ROLE, superuser

Data = dict[str, bytes]
RELOAD_KEY, DEFAULT_RELOAD_SECONDS = "tlsCertRefreshCheckDurationSec", 300


@dataclass(frozen=True)
class Credentials:
    keys: Data
    broker: Data
    admin: Data
    metrics: Data
    proxy: Data
    trust: Trust
    generation: superusers.Generation
    """The wanted one. That of `trust` is in use."""
    refusals: list[Refusal]
    progress: str | None


@dataclass(frozen=True)
class _Tls:
    mounted: Mounted
    refusal: Refusal | None = None
    progress: str | None = None


def _keys(seen: Observation) -> Data:
    """Made even while TLS or tokens are off. The private keys are never replaced."""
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


def _own_certificate(seen: Observation, spec: ClusterSpec, stored: Data) -> tuple[Pair, bytes]:
    names, mounted = seen.names, seen.secret(seen.names.broker_secret)
    hosts = [*needed_hosts(names), *names.service_hosts(Component.BROKER)[1:], "localhost"]
    if spec.proxy and not spec.proxy.tls_secret_name:
        hosts += [*names.service_hosts(Component.PROXY), *spec.proxy.hostnames]
    current, authority = Pair.read(mounted), stored["ca.crt"]
    still_good_at = seen.now + certificates.CERTIFICATE_LIFE / 3
    if not certificates.is_accepted(current, authority, hosts, still_good_at):
        current = certificates.issue(Pair(authority, stored["ca.key"]), hosts, seen.now)
    return certificates.checked(current, authority, hosts, still_good_at), authority


def _users_certificate(seen: Observation, secret_name: str) -> tuple[Pair, bytes]:
    field = f"spec.security.tls.secretName: Secret {secret_name}"
    if (data := seen.users_secrets.get(secret_name)) is None:
        raise Refusal(f"{field} does not exist in this namespace; create it", "CertificateUnusable")
    pair, authority = Pair.read(data), data.get("ca.crt", b"")
    try:
        return certificates.checked(pair, authority, needed_hosts(seen.names), seen.now), authority
    except ValueError as error:
        raise Refusal(f"{field}: {error}", "CertificateUnusable") from None


def _reload_interval(spec: ClusterSpec) -> timedelta:
    """How often brokers read their certificate again, for both ports. Zero is never."""
    seconds = spec.brokers.config.get(RELOAD_KEY) or str(DEFAULT_RELOAD_SECONDS)
    if not re.fullmatch(r"-?[0-9]{1,9}", seconds):
        raise Refusal(f"spec.brokers.config.{RELOAD_KEY} must be a whole number of seconds")
    return timedelta(seconds=max(int(seconds), 0))


def _read_at_start(spec: ClusterSpec, authorities: bytes, certificate: bytes, token_key: bytes) -> str:
    never_reloaded = [certificate] if certificate and not _reload_interval(spec) else []
    return digest([part.hex() for part in (authorities, token_key, *never_reloaded)])


def _tls(seen: Observation, spec: ClusterSpec, stored: Data, token_key: bytes) -> _Tls:
    names, theirs = seen.names, spec.security.tls.secret_name
    mounted, published = Mounted.read(seen.secret(names.broker_secret)), seen.secret(names.admin_secret)
    rotation = Rotation(mounted, published.get("ca.crt", b""), needed_hosts(names), seen.now, _reload_interval(spec))
    try:
        pair, authorities = _users_certificate(seen, theirs) if theirs else _own_certificate(seen, spec, stored)
    except Refusal as refusal:
        if not rotation.is_usable():
            raise
        return _Tls(mounted, Refusal(f"{refusal}. Brokers keep the certificate that they have", refusal.reason))
    needed = _read_at_start(spec, authorities, mounted.pair.certificate, token_key)
    step = rotation.towards(pair, authorities, all(trust.keys == needed for trust in running_trust(seen)))
    waiting = (
        f"brokers keep their certificate until all of them trust the new authority, and clients have had "
        f"{CLIENT_DELAY.seconds // 60} minutes to read ca.crt from Secret {names.admin_secret}"
    )
    return _Tls(step, progress=waiting if step.pair != pair else None)


def _credentials(seen: Observation, spec: ClusterSpec, record: Record, stored: Data) -> Credentials:
    names, security = seen.names, spec.security
    stored = stored | superusers.revocation(seen, stored, security.authentication, record)
    generation = superusers.generation_of(seen, stored, record)
    in_use = generation.number
    broker: Data = {}
    admin: Data = {}
    metrics: Data = {}
    proxy: Data = {}
    if security.authentication.enabled:
        key = keys.load(stored["token.key"])
        in_use = superusers.generation_in_use(seen, record, generation, key)
        broker["token.pub"] = proxy["token.pub"] = keys.public_der(key.public_key())
        for holder, data in (("broker", broker), ("admin", admin), *([("proxy", proxy)] if spec.proxy else [])):
            current = seen.secret(names.of(holder)).get("token", b"")
            data["token"] = tokens.keep_or_issue(current, superuser(in_use, holder), key)
        metrics["token"] = tokens.keep_or_issue(seen.secret(names.metrics_secret).get("token", b""), METRICS_ROLE, key)
    token_key, tls = broker.get("token.pub", b""), _Tls(Mounted.read({}))
    proxy_refusal = None
    if security.tls.enabled:
        if not security.tls.secret_name:
            stored["ca.crt"] = certificates.renewed_authority(Pair(stored["ca.crt"], stored["ca.key"]), seen.now)
        tls = _tls(seen, spec, stored, token_key)
        broker |= tls.mounted.data
        admin["ca.crt"] = metrics["ca.crt"] = proxy["ca.crt"] = tls.mounted.bundle
        if spec.proxy:
            pair, proxy_refusal = certificate_for(seen, spec.proxy, tls.mounted.pair, not security.tls.secret_name)
            proxy |= pair.data
    trust = Trust(_read_at_start(spec, tls.mounted.authorities, tls.mounted.pair.certificate, token_key), in_use)
    refusals = [*filter(None, (tls.refusal, proxy_refusal))]
    return Credentials(stored, broker, admin, metrics, proxy, trust, generation, refusals, tls.progress)


def credentials_for(seen: Observation, spec: ClusterSpec, record: Record) -> Credentials:
    try:
        return _credentials(seen, spec, record, _keys(seen))
    except (KeyError, ValueError, TypeError):
        raise Refusal(
            f"Secret {seen.names.keys_secret} was edited. Restore it; "
            "or delete it to get new keys, after which every client needs a new token and ca.crt",
            "KeysUnusable",
        ) from None


def encoded(data: Data) -> dict[str, str]:
    return {name: base64.b64encode(value).decode() for name, value in data.items()}


def store_keys(seen: Observation, credentials: Credentials, record: Record) -> Iterator[Action]:
    name = seen.names.keys_secret
    if name not in seen.objects["Secret"]:
        yield Store(unowned(seen.names, "Secret", name, Component.BROKER, data=encoded(credentials.keys)), None)
        if not record.bootstrap:
            yield Announce("KeysReplaced", f"Secret {name} was gone: clients need a new token and ca.crt", True)
        return
    live, before = seen.objects["Secret"][name], seen.secret(name)
    if changes := {key: value for key, value in credentials.keys.items() if before.get(key) != value}:
        unchanged = {"resourceVersion": live["metadata"]["resourceVersion"]}
        yield Patch(live, {"metadata": unchanged, "data": encoded(changes)})
    admin = f"Secret {seen.names.admin_secret}"
    if "ca.crt" in changes:
        yield Announce("AuthorityRenewed", f"Clients need the ca.crt of {admin} before their copy expires")
    if superusers.SINCE in changes:
        yield Announce("AdminTokenRevoked", f"{admin} gets a new token, and the earlier ones stop working")


def secrets(seen: Observation, cluster: Blueprint, credentials: Credentials, has_old_brokers: bool) -> list[Object]:
    names, urls = cluster.names, {name: url.encode() for name, url in cluster.urls.items()}
    # Brokers of an earlier revision go on reading their files after a feature is switched off.
    earlier = seen.secret(names.broker_secret) if has_old_brokers else {}
    mounted = {name: value for name, value in earlier.items() if name not in PROGRESS_KEYS} | credentials.broker
    contents = [
        (names.broker_secret, Component.BROKER, mounted),
        (names.admin_secret, Component.BROKER, urls | credentials.admin),
        (names.metrics_secret, Component.BROKER, credentials.metrics),
    ]
    if cluster.spec.proxy:
        kept = seen.secret(names.proxy_secret) if has_outdated_trust(seen, cluster) else {}
        contents.append((names.proxy_secret, Component.PROXY, kept | credentials.proxy))
    return [cluster.child("Secret", name, component, data=encoded(data)) for name, component, data in contents]
