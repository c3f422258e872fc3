import base64
import json
from datetime import UTC, datetime, timedelta

import javaproperties
import jwt
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import serialization

from pulsar_operator.api import znodes
from pulsar_operator.api.names import PAUSED_ANNOTATION, Names
from pulsar_operator.api.observation import secret_data
from pulsar_operator.pki import certificates, keys
from pulsar_operator.plan.credentials import needed_hosts
from pulsar_operator.plan.trust import has_outdated_trust
from tests.unit.world import settled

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


def offer(world, data):
    world.kube.put({"kind": "Secret", "metadata": {"name": "own"}, "data": encoded(data)})
    return world.declare({"security": {"tls": {"secretName": "own"}}})


async def use(world, data):
    await offer(world, data).settle()


async def finish_rotation(world):
    await world.settle()
    await world.run(1800, every=120)


def after_every_write(world, check):
    note = world.kube.note_write
    world.kube.note_write = lambda *write: (check(), note(*write))


def vouches(world, bundle, mounted):
    pair = certificates.Pair(mounted["tls.crt"], mounted["tls.key"])
    return certificates.is_accepted(pair, bundle, HOSTS, world.kube.now)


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
        (own(**{"ca.crt": b""}), "ca.crt must be there"),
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
    await world.run(660, every=60)
    assert secret(world, "orders-broker")["tls.key"] == data["tls.key"]


async def test_damaged_keys_are_not_replaced_but_deleted_ones_are(world):
    world.kube.edit("Secret", "orders-keys", {"data": encoded({"token.key": b"oops"})})
    await world.settle()
    assert world.condition("Stalled")["reason"] == "KeysUnusable"
    del world.kube.objects["Secret", "orders-keys"]
    await world.settle()
    await world.run(660, every=60)
    assert world.holding() == {"Ready"}
    assert "KeysReplaced" in world.events()


@pytest.mark.parametrize("days_left", [1000, -1])
async def test_an_ageing_authority_is_signed_anew_and_old_copies_still_work(world, days_left):
    ageing = certificates.new_authority("orders", NOW - certificates.AUTHORITY_LIFE + timedelta(days=days_left))
    leaf = certificates.issue(ageing, HOSTS, NOW)
    before = {"tls.crt": leaf.certificate, "tls.key": leaf.key, "ca.crt": ageing.certificate}
    world.kube.edit("Secret", "orders-keys", {"data": encoded({"ca.crt": ageing.certificate, "ca.key": ageing.key})})
    world.kube.edit("Secret", "orders-broker", {"data": encoded(before)})
    await world.settle()
    published, mounted = secret(world, "orders-admin")["ca.crt"], secret(world, "orders-broker")
    (renewed,) = x509.load_pem_x509_certificates(published)
    assert renewed.not_valid_after_utc > NOW + timedelta(days=3600)
    assert published == secret(world, "orders-keys")["ca.crt"]
    assert vouches(world, published, before)
    assert vouches(world, published, mounted)
    assert vouches(world, ageing.certificate, mounted) == (days_left > 0)
    assert world.holding() == {"Ready"}


async def test_a_users_renewed_certificate_is_mounted_at_once_with_no_restart(world):
    await finish_rotation(offer(world, own()))
    pods, renewed = world.pod_uids(), own()
    await use(world, renewed)
    assert secret(world, "orders-broker")["tls.crt"] == renewed["tls.crt"]
    assert world.pod_uids() == pods


async def test_brokers_that_never_reload_are_replaced_for_a_renewed_certificate():
    world = await settled({"brokers": {"config": {"tlsCertRefreshCheckDurationSec": 0}}})
    brokers = world.broker_names()
    world.advance(250 * 86400)
    await world.settle()
    assert world.broker_names().isdisjoint(brokers)


@pytest.mark.parametrize("crash_after", [None, 1, 2, 3, 4, 5])
async def test_everyone_trusts_a_new_authority_before_any_broker_presents_it(world, crash_after):
    old, new, first, start = secret(world, "orders-broker"), own(), world.broker_names(), world.kube.now

    def check():
        mounted = secret(world, "orders-broker")
        assert vouches(world, mounted["ca.crt"], mounted)
        assert vouches(world, secret(world, "orders-admin")["ca.crt"], mounted)
        if mounted["tls.crt"] != old["tls.crt"]:
            assert world.broker_names().isdisjoint(first)
            assert world.kube.now - start >= timedelta(minutes=10)

    after_every_write(world, check)
    world.kube.crash_after = crash_after
    await use(world, new)
    assert "trust the new authority" in world.condition("Reconciling")["message"]
    rolled = world.pod_uids()
    await world.until(lambda: secret(world, "orders-broker")["tls.crt"] == new["tls.crt"], every=60)
    await world.run(390, every=30)
    assert vouches(world, secret(world, "orders-admin")["ca.crt"], old), "brokers may not have reloaded yet"
    await finish_rotation(world)
    assert secret(world, "orders-admin")["ca.crt"] == AUTHORITY.certificate
    assert secret(world, "orders-broker").keys() == old.keys()
    assert (world.pod_uids(), world.holding()) == (rolled, {"Ready"})


async def test_the_certificate_waits_for_a_roll_that_is_stuck_but_not_until_it_expires(world):
    await finish_rotation(offer(world, old := own(issued=NOW - certificates.CERTIFICATE_LIFE + timedelta(hours=2))))
    stuck = {"brokers": {"jvmOptions": ["-Xcrash"]}}
    await world.declare(stuck).run(3600, every=300)
    assert secret(world, "orders-broker")["tls.crt"] == old["tls.crt"]
    await world.until(lambda: secret(world, "orders-broker")["tls.crt"] != old["tls.crt"], every=60)
    assert vouches(world, secret(world, "orders-admin")["ca.crt"], old)


@pytest.mark.parametrize("is_missing", [True, False])
async def test_a_broken_secret_stops_nothing_else_even_in_a_change_of_authority(world, is_missing):
    await use(world, own())
    mounted, brokers = secret(world, "orders-broker"), world.broker_names()
    world.kube.edit("Secret", "own", {"data": encoded({"tls.key": b"oops"})})
    if is_missing:
        del world.kube.objects["Secret", "own"]
    await world.declare({"security": {"tls": {"secretName": "own"}}, "brokers": {"replicas": 4}}).settle()
    assert world.condition("Stalled")["reason"] == "CertificateUnusable"
    assert world.ready_brokers() > brokers
    assert secret(world, "orders-broker") == mounted


def revision(value, **more):
    return {"security": {"authentication": {"adminTokenRevision": value}}, **more}


def role(world, holder):
    return jwt.decode(secret(world, f"orders-{holder}")["token"], options={"verify_signature": False})["sub"]


def superusers_by_broker(world):
    def roles(pod):
        files = world.kube.objects["ConfigMap", pod["spec"]["volumes"][0]["configMap"]["name"]]
        settings = javaproperties.loads(files["data"]["broker.conf"]) | world.brokers.settings
        return set(settings["superUserRoles"].split(","))

    return [roles(pod) for pod in world.kube.all("Pod", "broker")]


def is_honoured(world, name):
    return any(name in roles for roles in superusers_by_broker(world))


@pytest.mark.parametrize("crash_after", [None, *range(1, 10)])
async def test_a_token_is_revoked_before_the_roll_and_ours_work_throughout(world, crash_after):
    leaked, connected, first = role(world, "admin"), role(world, "broker"), world.broker_names()

    def check():
        needed = {role(world, "admin"), role(world, "broker")} | (
            {connected} if first & world.broker_names() else set()
        )
        assert all(needed <= roles for roles in superusers_by_broker(world))

    after_every_write(world, check)
    world.kube.crash_after = crash_after
    await world.declare(revision("a")).until(lambda: not is_honoured(world, leaked))
    assert first <= world.broker_names()
    await world.settle()
    assert world.broker_names().isdisjoint(first)
    assert superusers_by_broker(world) == [{f"pulsar-operator-{each}-2" for each in ("admin", "broker", "proxy")}] * 3
    assert (world.brokers.settings, world.holding()) == ({}, {"Ready"})


async def test_roles_set_with_the_leaked_token_are_overwritten_and_the_declared_ones_kept():
    brokers = {"config": {"superUserRoles": "ops"}}
    world = await settled({"brokers": brokers})
    leaked = role(world, "admin")
    planted = json.dumps({"superUserRoles": f"{leaked},{role(world, 'broker')},accomplice"}).encode()
    world.declare(revision("a", brokers=brokers | {"jvmOptions": ["-Xhang"]}))
    for spec in (None, revision("a", brokers=brokers)):
        world.pulsar.set(znodes.DYNAMIC_SETTINGS, planted)
        await (world.declare(spec) if spec else world).settle()
        assert [is_honoured(world, name) for name in (leaked, "accomplice", "ops")] == [False, False, True]


def lose(kind, name):
    return lambda world: world.kube.objects.pop((kind, name))


@pytest.mark.parametrize(
    "mishap",
    [
        lambda world: world.declare(),
        lambda world: world.declare(revision("a")),
        lambda world: world.declare(revision("b"), annotations={PAUSED_ANNOTATION: "true"}),
        lambda world: (world.delete_resource(), world.declare()),
        lambda world: (lose("ConfigMap", "orders-identity")(world), world.declare()),
        lambda world: world.kube.edit("Secret", "orders-keys", {"data": {"superusers.generation": None}}),
    ],
    ids=["removed", "reverted", "paused", "applied again", "record lost", "older keys"],
)
async def test_nothing_revives_a_revoked_token(world, mishap):
    revoked = []
    for value in "ab":
        revoked.append(role(world, "admin"))
        await world.declare(revision(value)).until(lambda: not is_honoured(world, revoked[-1]))

    def check():
        assert not any(is_honoured(world, name) for name in revoked)

    mishap(world)
    world.after_step = check
    await world.settle()
    assert is_honoured(world, role(world, "admin"))


@pytest.mark.parametrize(
    ("spec", "is_urgent"), [(revision("a"), True), ({"brokers": {"config": {"a": 1}}}, False)], ids=["token", "config"]
)
async def test_only_a_roll_for_trust_is_urgent(world, spec, is_urgent):
    first = world.broker_names()
    await world.declare(spec).until(lambda: world.broker_names() != first)
    memory = world.controller.memories["shop", "orders"]
    seen, plan = await world.controller._plan(memory, world.kube.objects["PulsarCluster", "orders"])
    assert has_outdated_trust(seen, plan.cluster) == is_urgent
