"""Reads one cluster's dead letters and replication backlog, from the statistics that brokers keep anyway."""

import asyncio
import logging
from collections import Counter

from pulsar_operator.admin.broker import BrokerError
from pulsar_operator.admin.cursors import partition_paths
from pulsar_operator.api.declared import NAMESPACE, path_of
from pulsar_operator.api.declared_status import ReplicationStatus
from pulsar_operator.api.guard import TOPIC_SCHEME, is_system_topic, namespace_of
from pulsar_operator.api.messaging import DEAD_LETTER_SUBSCRIPTION
from pulsar_operator.api.stats import Outflow
from pulsar_operator.controllers.declared.site import Site
from pulsar_operator.plan.letters import letter_topics

log = logging.getLogger(__name__)
READ_SECONDS = 5
TOPICS_PER_SECOND = 1000


async def _dead_letters(site: Site, path: str, loaded: dict[str, Outflow]) -> int | None:
    """One that is not loaded is loaded now: a letter may have come just before its broker stopped."""
    try:
        if (partitions := 0 if TOPIC_SCHEME + path in loaded else await site.api.partitions(path)) is None:
            return None
        paths = partition_paths(path, partitions)
        parts = [loaded.get(TOPIC_SCHEME + each) or await site.api.outflow(each) for each in paths]
    except BrokerError as error:
        log.warning("the dead letters in %s cannot be counted: %s", path, error)
        return site.dead_letters.get(path)
    return sum(kept.msg_backlog for each in parts if (kept := each.subscriptions.get(DEAD_LETTER_SUBSCRIPTION)))


def _replication(peers: dict[str, set[str]], loaded: dict[str, Outflow]) -> dict[str, list[ReplicationStatus]]:
    backlog, cut_off = Counter[tuple[str, str]](), Counter[tuple[str, str]]()
    for name, topic in loaded.items():
        for peer, each in topic.replication.items() if not is_system_topic(name) else ():
            if each.replication_backlog > each.connected * each.msg_rate_out:
                backlog[namespace_of(name), peer] += each.replication_backlog
                cut_off[namespace_of(name), peer] += not each.connected
    return {
        path: [
            ReplicationStatus(cluster=peer, backlog=backlog[path, peer], disconnected_topics=cut_off[path, peer])
            for peer in sorted(names)
        ]
        for path, names in peers.items()
    }


async def read_gauges(site: Site) -> float | None:
    """Returns the seconds until the next reading, or None if there is nothing to read."""
    link = site.link
    dead = sorted({each.path for topic in site.topics_with_letters() for each in letter_topics(topic) if each.is_dead})
    peers = {
        path_of(each): names
        for each in site.catalog.of_kinds(link.key, [NAMESPACE])
        if each is site.owner(path_of(each))
        and (names := set(each["spec"].get("replicationClusters", [])) - {link.pulsar_name})
    }
    if not dead and not peers:
        site.dead_letters, site.replication = {}, {}
        return None
    readings = await asyncio.gather(*(site.api.topics(ip, Outflow) for ip in link.brokers))
    loaded = {name: topic for reading in readings for name, topic in reading.items()}
    site.replication = _replication(peers, loaded)
    counts = await asyncio.gather(*(_dead_letters(site, path, loaded) for path in dead))
    site.dead_letters = {path: count for path, count in zip(dead, counts, strict=True) if count is not None}
    return max(READ_SECONDS, len(loaded) / TOPICS_PER_SECOND)
