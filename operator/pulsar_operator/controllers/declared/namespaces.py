"""A PulsarNamespace."""

import asyncio
from itertools import pairwise

from pulsar_operator.admin.broker import BrokerError
from pulsar_operator.api.declared import TENANT, tenant_of
from pulsar_operator.api.errors import Refusal, Waiting
from pulsar_operator.api.fields import Object
from pulsar_operator.api.guard import base_topic, is_system_topic
from pulsar_operator.api.link import Link
from pulsar_operator.api.messaging import NamespaceSpec
from pulsar_operator.controllers.declared.policies import keep_policies, unsafe_quorum
from pulsar_operator.controllers.declared.tenants import allow_clusters
from pulsar_operator.controllers.declared.work import Work, refusal_by_pulsar
from pulsar_operator.render.policies import KEPT_IDLE, NEVER_DELETED, REPLICATION, is_met, namespace_policies


def _unready_peer(link: Link, names: list[str]) -> Refusal | None:
    problems = {link.pulsar_name: None} | {peer.name: peer.problem for peer in link.peers}
    if unknown := [name for name in names if name not in problems]:
        cure = f"add it to spec.peers of the PulsarCluster, which knows {', '.join(problems)}"
        return Refusal(f"spec.{REPLICATION}: {unknown[0]} is no peer: {cure}", "UnknownPeer")
    name = next((name for name in names if problems[name]), None)
    return Refusal(f"spec.{REPLICATION}: {name}: {problems[name]}", "WaitingForPeer") if name else None


async def _create(work: Work, spec: NamespaceSpec) -> None:
    link = work.site.link
    work.await_parent()
    if not await allow_clusters(work.site, spec.tenant, [link.pulsar_name]):
        raise work.no_parent(TENANT)
    work.changes.append("the namespace")
    body = {"bundles": {"numBundles": spec.bundles or link.bundles}, "replication_clusters": [link.pulsar_name]}
    await work.site.api.create(work.path, body=body)


async def _split_widest(work: Work, bundles: Object) -> None:
    low, high = max(pairwise(bundles["boundaries"]), key=lambda ends: int(ends[1], 16) - int(ends[0], 16))
    try:
        await work.site.api.ask("PUT", work.path, f"/{low}_{high}/split?splitAlgorithmName=range_equally_divide")
    except BrokerError as error:
        raise refusal_by_pulsar(error, "spec.bundles") from None
    work.due_in = 0
    raise Waiting("SplittingBundles", "Splitting bundles, one at a time")


async def reconcile(work: Work) -> None:
    site, spec = work.site, work.spec(NamespaceSpec)
    work.status["replication"] = [each.dump() for each in site.replication.get(work.path, [])]
    if not (found := await site.api.read(work.path)):
        await _create(work, spec)
    declared, local = namespace_policies(spec), [site.link.pulsar_name]
    held = {"quorum": unsafe_quorum(work, spec), REPLICATION: _unready_peer(site.link, spec.replication_clusters or [])}
    if spec.replication_clusters is not None:
        # Without the local cluster on the list, Pulsar would delete the local topics.
        clusters = declared[REPLICATION] = sorted({*local, *spec.replication_clusters})
        if not held[REPLICATION]:
            await allow_clusters(site, tenant_of(work.path), clusters)
    await keep_policies(work, declared, not found, held, {REPLICATION: local})
    # Its topics wait for this. What they took in before a peer was listed would never reach it.
    if not work.refusals:
        work.status["name"] = work.path
    if found and len(found["bundles"]["boundaries"]) - 1 < (spec.bundles or 0):
        await _split_widest(work, found["bundles"])


async def delete(work: Work) -> str | None:
    """A PulsarTopic that was deleted with Retain is known by the policy that keeps it while it is idle."""
    api = work.site.api
    topics = sorted({base_topic(name) for name in await api.topics_in(work.path) if not is_system_topic(name)})
    marks = await asyncio.gather(*(api.policy(topic, KEPT_IDLE) for topic in topics))
    if kept := [topic for topic, mark in zip(topics, marks, strict=True) if is_met(NEVER_DELETED, mark)]:
        return f"its topic {kept[0]} was retained"
    if await api.read(work.path):
        await api.set_policy(work.path, REPLICATION, [work.site.link.pulsar_name])
        await asyncio.gather(*map(api.delete_topic, topics))
        await api.delete(work.path)
    return None
