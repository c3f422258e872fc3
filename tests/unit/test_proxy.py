from datetime import UTC, datetime

import javaproperties
import pytest

from pulsar_operator.api.observation import secret_data
from pulsar_operator.pki import certificates, tokens
from pulsar_operator.pki.certificates import Pair
from pulsar_operator.plan.credentials import encoded
from tests.unit.outcome import outcome
from tests.unit.world import settled

NAMES = [" Pulsar.Example.com.", "203.0.113.7", "2001:DB8:0::1"]
CLEAN = ["pulsar.example.com", "203.0.113.7", "2001:db8::1"]


def mounted(world):
    return secret_data(world.kube.objects["Secret", "orders-proxy"])


def proxies(world):
    return {pod["metadata"]["uid"] for pod in world.kube.all("Pod", "proxy")}


def give_certificate(world, hosts):
    now = datetime.now(UTC)
    pair = certificates.issue(certificates.new_authority("public", now), hosts, now)
    world.kube.put({"kind": "Secret", "metadata": {"name": "public"}, "data": encoded(pair.data)})
    return pair


async def test_adding_and_removing_it_restarts_nothing_and_leaves_nothing(world):
    before, pods = outcome(world, exact=True), world.pod_uids()
    await world.declare({"proxy": {"hostnames": NAMES}}).settle()
    assert (world.holding(), world.status["proxy"]["ready"]) == ({"Ready"}, "2/2")
    assert world.kube.objects["Service", "orders-proxy"]["spec"]["type"] == "ClusterIP"
    secret = mounted(world)
    certificates.checked(Pair.read(secret), secret["ca.crt"], [*CLEAN, "orders-proxy.shop.svc"], world.kube.now)
    await world.declare().settle()
    assert (outcome(world, exact=True), world.pod_uids(), "proxy" in world.status) == (before, pods, False)


async def test_a_certificate_that_turns_unusable_is_named_and_the_last_good_one_stays():
    world = await settled({"proxy": {}})
    spec = {"proxy": {"hostnames": CLEAN[:1], "tlsSecretName": "public"}}
    await world.declare(spec).settle()
    assert "Secret public does not exist" in world.condition("Stalled")["message"]
    good = give_certificate(world, ["*.example.com"])
    assert ((await world.settle()).holding(), Pair.read(mounted(world))) == ({"Ready"}, good)
    give_certificate(world, ["other.example.com"])
    await world.settle()
    assert "lacks the DNS names pulsar.example.com" in world.condition("Stalled")["message"]
    assert Pair.read(mounted(world)) == good


async def test_proxies_take_a_release_last():
    world = await settled({"proxy": {}})
    before = proxies(world)

    def check():
        if proxies(world) != before:
            assert all("4.2.4" in pod["spec"]["containers"][0]["image"] for pod in world.kube.all("Pod"))

    world.after_step = check
    await world.declare({"version": "4.2.4", "proxy": {}}).settle()
    assert (world.holding(), proxies(world) & before) == ({"Ready"}, set())


async def test_outside_a_window_they_scale_but_do_not_roll():
    world = await settled({"proxy": {}})
    before, window = proxies(world), {"cron": "0 0 29 2 *", "duration": "1m"}
    await world.declare({"proxy": {"replicas": 3, "config": {"a": 1}}, "maintenanceWindows": [window]}).settle()
    assert (world.condition("Reconciling")["reason"], len(proxies(world) - before)) == ("Deferred", 1)
    assert before < proxies(world)


@pytest.mark.parametrize("revocations", [1, 2])
async def test_every_broker_accepts_the_proxies_token_throughout_a_revocation(revocations):
    world, roles = await settled({"proxy": {}}), []

    def check():
        roles.append(role := tokens.claimed_role(mounted(world)["token"]))
        for pod in world.kube.all("Pod", "broker"):
            files = world.kube.objects["ConfigMap", pod["spec"]["volumes"][0]["configMap"]["name"]]["data"]
            keys = javaproperties.loads(files["broker.conf"]) | world.brokers.settings
            assert role in set(keys["proxyRoles"].split(",")) & set(keys["superUserRoles"].split(","))

    world.after_step = check
    for number in range(revocations):
        world.declare({"proxy": {}, "security": {"authentication": {"adminTokenRevision": str(number)}}})
        await world.run(4, every=1)
    await world.finish()
    assert roles[-1] == f"pulsar-operator-proxy-{1 + revocations}"
