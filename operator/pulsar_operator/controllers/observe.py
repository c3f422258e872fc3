"""Reads what a pass needs, straight from the API server and from Pulsar: a cache could be stale."""

import asyncio
import logging
import math
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from functools import partial

from pulsar_operator.admin.pulsar import Pulsar
from pulsar_operator.admin.zookeeper import ZooKeeperError
from pulsar_operator.api.errors import Refusal
from pulsar_operator.api.fields import Object
from pulsar_operator.api.names import CLUSTER_LABEL, Component, Environment
from pulsar_operator.api.observation import CLAIM, OBSERVED_KINDS, Metadata, Observation, secret_data
from pulsar_operator.api.record import Record
from pulsar_operator.controllers.checks import Checks
from pulsar_operator.controllers.remotes import observe_peers
from pulsar_operator.controllers.volumes import observe_volumes
from pulsar_operator.controllers.warnings import Warnings
from pulsar_operator.kube.client import ApiError, Kube
from pulsar_operator.plan.broker_pods import has_joined, live_brokers
from pulsar_operator.plan.identity import trusted_metadata
from pulsar_operator.plan.storage_health import writable_bookies

log = logging.getLogger(__name__)
ZONE_LABEL = "topology.kubernetes.io/zone"


def _by_name(objects: list[Object]) -> dict[str, Object]:
    return {obj["metadata"]["name"]: obj for obj in objects}


async def _kept_objects(kube: Kube, seen: Observation) -> None:
    """What outlives the resource is also looked for without its labels, before anything is made in its place."""
    names = seen.names
    volumes = (volume for pod in seen.objects["Pod"].values() for volume in pod["spec"].get("volumes", []))
    mounted = {volume["persistentVolumeClaim"]["claimName"] for volume in volumes if "persistentVolumeClaim" in volume}
    is_running = seen.objects["StatefulSet"] and names.record in seen.objects["ConfigMap"]
    if not is_running or not mounted <= seen.objects[CLAIM].keys():
        seen.objects[CLAIM] = _by_name(await kube.list(CLAIM, names.namespace))
    for kind, name in (("ConfigMap", names.record), ("Secret", names.keys_secret)):
        if name not in seen.objects[kind] and (found := await kube.get(kind, names.namespace, name)):
            seen.objects[kind][name] = found


async def _surroundings(kube: Kube, warnings: Warnings, seen: Observation) -> None:
    namespace = seen.names.namespace
    placed, brokers = seen.pods(Component.BOOKIE), live_brokers(seen)
    autoscales = "autoscale" in seen.resource["spec"].get("brokers", {})
    if autoscales or len(brokers) > seen.resource["spec"].get("brokers", {}).get("replicas", 0):
        placed += brokers
    nodes = list({pod.node for pod in placed if pod.node})
    for name, node in zip(nodes, await asyncio.gather(*(kube.get("Node", None, name) for name in nodes)), strict=True):
        if node:
            seen.zones[name] = node["metadata"].get("labels", {}).get(ZONE_LABEL)
            seen.allocatable[name] = node.get("status", {}).get("allocatable", {})

    seen.users_secrets = await users_secrets(kube, namespace, seen.resource["spec"])
    pending = any(pod.get("status", {}).get("phase") == "Pending" for pod in seen.objects["Pod"].values())
    stateful_sets = seen.objects["StatefulSet"].values()
    if pending or any(live.get("status", {}).get("replicas", 0) < live["spec"]["replicas"] for live in stateful_sets):
        seen.warnings = await warnings.of(namespace)


async def users_secrets(kube: Kube, namespace: str, spec: Object) -> dict[str, dict[str, bytes]]:
    certificates = spec.get("security", {}).get("tls", {}).get("secretName"), spec.get("proxy", {}).get("tlsSecretName")
    names = filter(None, {*certificates, *(peer.get("secretName") for peer in spec.get("peers", []))})
    return {name: secret_data(found) for name in names if (found := await kube.get("Secret", namespace, name))}


async def _pod_monitors(kube: Kube, seen: Observation, selector: str) -> None:
    """Pulsar must not suffer from a Prometheus operator that is half there."""
    seen.objects["PodMonitor"] = {}
    try:
        if seen.environment.has_prometheus:
            seen.objects["PodMonitor"] = _by_name(
                await kube.list("PodMonitor", seen.names.namespace, labelSelector=selector)
            )
    except ApiError:
        seen.environment = replace(seen.environment, has_prometheus=False)


def leader_ip(seen: Observation) -> str | None:
    pods = seen.pods(Component.ZOOKEEPER)
    return next((pod.ip for pod in pods if pod.name in seen.zookeeper and seen.zookeeper[pod.name].is_leader), None)


async def _zookeeper(pulsar: Pulsar, seen: Observation) -> None:
    ips = seen.addresses(Component.ZOOKEEPER)
    states = await asyncio.gather(*map(pulsar.server_state, ips.values()))
    seen.zookeeper = {name: state for name, state in zip(ips, states, strict=True) if state}
    if leader := leader_ip(seen):
        try:
            seen.metadata = await pulsar.read_metadata(leader)
        except ZooKeeperError as error:
            log.warning("%s/%s: %s", seen.names.namespace, seen.names.name, error)


def _check_brokers(pulsar: Pulsar, checks: Checks, seen: Observation) -> None:
    """A health check writes a message, so a passed one is repeated only when something that it depends on changes."""
    connection = seen.secret(seen.names.admin_secret)
    ready = [pod for pod in seen.pods(Component.BROKER) if pod.ready]
    if not ready or not connection:
        return
    secret = frozenset(connection.items())
    lives = {pod.name: (pod.uid, pod.restarts) for pod in ready}
    inputs = (secret, frozenset(lives.values()))
    seen.can_publish = checks.verdict("publish", inputs, partial(pulsar.can_publish, connection), math.inf, 1)
    # It also warms a broker up for its first bundle. A new cluster's first message need not wait for that.
    if seen.can_publish or any(map(has_joined, ready)):
        for pod in (pod for pod in ready if not has_joined(pod)):
            run = partial(pulsar.can_publish, connection, pod.ip)
            if verdict := checks.verdict(pod.name, (secret, lives[pod.name]), run, math.inf, 5):
                seen.broker_health[pod.name] = verdict


def _check_isolation(pulsar: Pulsar, checks: Checks, seen: Observation, record: Record, metadata: Metadata) -> None:
    ports = {bookie.pod: bookie.port for bookie in record.bookies if bookie.id in metadata.writable}
    # The policies admit the operator to ZooKeeper, which has just answered, but not to a bookie, which is listening.
    target = next((pod for pod in seen.pods(Component.BOOKIE) if pod.ready and pod.name in ports), None)
    if target and target.ip and seen.objects["NetworkPolicy"]:
        versions = frozenset(policy["metadata"]["resourceVersion"] for policy in seen.objects["NetworkPolicy"].values())
        run = partial(pulsar.is_unreachable, target.ip, ports[target.name])
        seen.isolation = checks.verdict("isolation", (target.uid, versions), run, 25, 25)


async def observe(
    kube: Kube,
    pulsar: Pulsar,
    warnings: Warnings,
    checks: Checks,
    environment: Environment,
    resource: Object,
    now: datetime,
) -> Observation:
    meta = resource["metadata"]
    selector = f"{CLUSTER_LABEL}={meta['name']}"
    lists = await asyncio.gather(
        *(kube.list(kind, meta["namespace"], labelSelector=selector) for kind in OBSERVED_KINDS)
    )
    objects = dict(zip(OBSERVED_KINDS, map(_by_name, lists), strict=True))
    seen = Observation(resource, environment, now, objects)
    await _kept_objects(kube, seen)
    await asyncio.gather(
        _surroundings(kube, warnings, seen),
        observe_volumes(kube, seen),
        _pod_monitors(kube, seen, selector),
        observe_peers(kube, seen),
        _zookeeper(pulsar, seen),
    )
    # The plan reports a record that cannot be read.
    with suppress(Refusal):
        record = seen.stored_record()
        if record and (metadata := trusted_metadata(seen, record)):
            _check_isolation(pulsar, checks, seen, record, metadata)
            if len(writable_bookies(seen, record)) >= (seen.status.quorum or record.default_quorum).ensemble:
                _check_brokers(pulsar, checks, seen)
    checks.forget_unasked()
    return seen
