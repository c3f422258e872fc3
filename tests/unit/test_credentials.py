import base64
import json
from datetime import UTC, datetime, timedelta

import jwt
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import serialization

from pulsar_operator.api.names import Names
from pulsar_operator.api.observation import secret_data
from pulsar_operator.pki import certificates, keys
from pulsar_operator.plan.credentials import needed_hosts

HOSTS = needed_hosts(Names("orders", "shop", "example.test"))
NOW = datetime.now(UTC)
AUTHORITY = certificates.new_authority("company", NOW - timedelta(days=500))


def secret(world, name):
    return secret_data(world.kube.objects["Secret", name])


def encoded(data):
    return {key: base64.b64encode(value).decode() for key, value in data.items()}


def own(hosts=HOSTS, issued=NOW, **changes):
    pair = certificates.issue(AUTHORITY, hosts, issued)
    return {"tls.crt": pair.certificate, "tls.key": pair.key, "ca.crt": AUTHORITY.certificate} | changes


async def use(world, data):
    world.kube.put({"kind": "Secret", "metadata": {"name": "own"}, "data": encoded(data)})
    await world.declare({"security": {"tls": {"secretName": "own"}}}).settle()


async def test_the_admin_secret_has_all_that_a_client_needs(world):
    admin, public = secret(world, "orders-admin"), secret(world, "orders-broker")["token.pub"]
    assert admin.keys() == {"serviceUrl", "webServiceUrl", "token", "ca.crt"}
    assert admin["serviceUrl"] == b"pulsar+ssl://orders-broker.shop.svc.example.test:6651"
    assert jwt.decode(admin["token"], serialization.load_der_public_key(public), ["ES256"]) == {
        "sub": "pulsar-operator-admin-1"
    }


async def test_signing_keys_and_tokens_reach_nothing_but_their_secrets(world):
    signing = [secret(world, "orders-keys")[name] for name in ("ca.key", "token.key")]
    assert not set(signing) & {
        value for name in ("orders-admin", "orders-broker") for value in secret(world, name).values()
    }
    elsewhere = json.dumps([obj for (kind, _), obj in world.kube.objects.items() if kind != "Secret"])
    assert "orders-keys" not in elsewhere
    assert "PRIVATE KEY" not in elsewhere
    assert secret(world, "orders-admin")["token"].decode() not in elsewhere


async def test_an_ageing_certificate_is_renewed_without_a_restart(world):
    stored, pods = secret(world, "orders-keys"), world.pod_uids()
    current = x509.load_pem_x509_certificate(secret(world, "orders-broker")["tls.crt"])
    hosts = current.extensions.get_extension_for_class(x509.SubjectAlternativeName).value.get_values_for_type(
        x509.DNSName
    )
    old = certificates.issue(certificates.Pair(stored["ca.crt"], stored["ca.key"]), hosts, NOW - timedelta(days=250))
    world.kube.edit("Secret", "orders-broker", {"data": encoded({"tls.crt": old.certificate, "tls.key": old.key})})
    await world.settle()
    renewed = x509.load_pem_x509_certificate(secret(world, "orders-broker")["tls.crt"])
    assert renewed.not_valid_after_utc > NOW + timedelta(days=360)
    assert world.pod_uids() == pods


@pytest.mark.parametrize(
    ("data", "named"),
    [
        (own(HOSTS[:1]), "lacks the DNS names *.shop.pod.example.test, *.orders-broker-headless.shop.svc.example.test"),
        (own(issued=NOW - timedelta(days=400)), "has expired"),
        (own(**{"ca.crt": certificates.new_authority("other", NOW).certificate}), "does not vouch"),
        (own(**{"tls.key": keys.private_pem(keys.generate())}), "does not belong"),
        (own(**{"ca.crt": b""}), "must all be there"),
    ],
    ids=["names", "expired", "other authority", "other key", "no authority"],
)
async def test_an_unusable_certificate_is_refused_before_any_roll(world, data, named):
    pods = world.pod_uids()
    await use(world, data)
    assert named in world.condition("Stalled")["message"]
    assert world.holding() == {"Ready", "Stalled"}
    assert world.pod_uids() == pods


async def test_a_key_in_the_traditional_format_is_converted_for_pulsar(world):
    data = own()
    traditional = (
        serialization.Encoding.PEM,
        serialization.PrivateFormat.TraditionalOpenSSL,
        serialization.NoEncryption(),
    )
    await use(world, data | {"tls.key": keys.load(data["tls.key"]).private_bytes(*traditional)})
    assert secret(world, "orders-broker")["tls.key"] == data["tls.key"]


async def test_damaged_keys_are_not_replaced_but_deleted_ones_are(world):
    world.kube.edit("Secret", "orders-keys", {"data": encoded({"token.key": b"oops"})})
    await world.settle()
    assert world.condition("Stalled")["reason"] == "KeysUnusable"
    del world.kube.objects["Secret", "orders-keys"]
    await world.settle()
    assert world.holding() == {"Ready"}
    assert "KeysReplaced" in world.events()
