"""What a cluster does for `spec.peers` and `spec.delegations`."""

import json

from pulsar_operator.api import znodes
from pulsar_operator.api.observation import secret_data
from pulsar_operator.pki import keys, tokens
from pulsar_operator.plan.credentials import encoded

URLS = {"serviceUrl": "pulsar+ssl://west:6651", "webServiceUrl": "https://west:8443"}
BY_REFERENCE = {"peers": [{"cluster": {"name": "orders"}}, {"cluster": {"name": "west"}}]}


def entry(world):
    return json.loads(world.pulsar.nodes[f"{znodes.CLUSTERS}/west"].data)


def mounted(world):
    return secret_data(world.kube.objects["Secret", "orders-broker"])


def put_west(world, spec):
    key, admin = keys.generate(), {name: url.encode() for name, url in URLS.items()} | {"token": b"their superuser"}
    for name, data in (("west-keys", {"token.key": keys.private_pem(key)}), ("west-admin", admin)):
        world.kube.put({"kind": "Secret", "metadata": {"name": name}, "data": encoded(data)})
    world.kube.put({"kind": "PulsarCluster", "metadata": {"name": "west", "namespace": "shop"}, "spec": spec})
    return key


async def test_a_peers_key_signs_a_token_only_once_it_agrees_and_the_token_outlasts_its_resource(world):
    put_west(world, {})
    await world.declare(BY_REFERENCE).settle()
    assert "must list this cluster" in world.status["peers"][0]["message"]
    assert "peer.west.token" not in mounted(world)
    key, pods = put_west(world, BY_REFERENCE), world.pod_uids()
    await world.settle()
    assert tokens.role_of(token := mounted(world)["peer.west.token"], key).startswith(
        "pulsar-operator-peer.shop.orders"
    )
    assert (world.status["peers"], world.pod_uids()) == ([{"name": "west", "ready": True}], pods)
    del world.kube.objects["PulsarCluster", "west"]
    await world.settle()
    assert (mounted(world)["peer.west.token"], world.holding()) == (token, {"Ready"})


async def test_a_peer_without_a_token_is_not_sent_ours_and_only_a_change_rolls_the_brokers(world):
    brokers = world.broker_names()
    await world.declare({"peers": [{"name": "west", **URLS}]}).settle()
    assert entry(world)["authenticationPlugin"].endswith("AuthenticationDisabled")
    assert entry(world)["authenticationParameters"] is not None
    assert world.broker_names() == brokers
    world.kube.put({"kind": "Secret", "metadata": {"name": "way"}, "data": encoded({"token": b"secret\n"})})
    await world.declare({"peers": [{"name": "west", "secretName": "way", **URLS}]}).finish()
    assert mounted(world)["peer.west.token"] == b"secret"
    assert "secret" not in json.dumps([entry(world), world.status, world.record.dump()])
    assert brokers.isdisjoint(world.broker_names())


async def test_a_peer_with_the_clusters_own_name_leaves_its_entry_alone(world):
    before = world.pulsar.nodes[f"{znodes.CLUSTERS}/orders"]
    await world.declare({"peers": [{"name": "orders", **URLS}]}).settle()
    assert "spec.peers.0" in world.condition("Stalled")["message"]
    assert world.pulsar.nodes[f"{znodes.CLUSTERS}/orders"] == before


async def test_delegations_and_peers_hold_even_while_the_spec_is_refused(world):
    links = []
    put_west(world, BY_REFERENCE)
    world.controller.tell = lambda _, link, __: links.append(link)
    too_small = {"brokers": {"resources": {"limits": {"memory": "128Mi"}}}}
    await world.declare(too_small | {"delegations": [{"namespace": "team", "tenants": ["a"]}]} | BY_REFERENCE).settle()
    assert "Stalled" in world.holding()
    assert [links[-1].admits("team", path) for path in ("a/x", "ab/x")] == [True, False]
    assert links[-1].peers[0].role.startswith("pulsar-operator-peer.shop.west")
