"""Which pass is due when: follows the resources and their clusters, and wakes whatever depends on a change."""

import asyncio
from collections.abc import Callable, Iterable
from itertools import filterfalse

from pulsar_operator.admin.pulsar import Pulsar
from pulsar_operator.api.declared import (
    DECLARED_KINDS,
    NAMESPACE,
    TOPIC,
    USER,
    ClusterKey,
    ResourceKey,
    cluster_of,
    is_leaving,
    parent_of,
    path_of,
)
from pulsar_operator.api.errors import Refusal, Waiting
from pulsar_operator.api.fields import Object
from pulsar_operator.api.link import Link
from pulsar_operator.controllers.declared.access import keep_access
from pulsar_operator.controllers.declared.catalog import Catalog
from pulsar_operator.controllers.declared.gauges import read_gauges
from pulsar_operator.controllers.declared.passes import Passes
from pulsar_operator.controllers.declared.site import Site
from pulsar_operator.controllers.guard import GuardWatch
from pulsar_operator.controllers.metrics import CLUSTER_METRICS
from pulsar_operator.kube.client import Kube
from pulsar_operator.plan.declared_status import holds, is_settled
from pulsar_operator.plan.letters import letter_topics

# Passes over a whole cluster. Their keys have its namespace and name.
ACCESS, GAUGES = "Access", "Gauges"


def _gist(obj: Object | None) -> object:
    """What other resources go by."""
    status = obj.get("status", {}) if obj else {}
    return obj and (status.get("name"), status.get("partitions"), holds(obj, "Stalled"))


def _wish(obj: Object | None) -> object:
    return obj and (obj["metadata"]["uid"], obj["metadata"]["generation"], is_leaving(obj))


class DeclaredController:
    def __init__(
        self,
        kube: Kube,
        pulsar: Pulsar,
        served: tuple[str, ...],
        wake: Callable[[ResourceKey], None],
        wake_cluster: Callable[[ClusterKey], None],
    ) -> None:
        """`served` has the Kubernetes namespaces that the operator watches, or none for all."""
        self._pulsar, self._served, self._wake, self._wake_cluster = pulsar, served, wake, wake_cluster
        self.catalog = Catalog(self._changed)
        self._passes = Passes(kube, self.catalog)
        self._sites: dict[ClusterKey, Site] = {}
        self._absent: set[ClusterKey] = set()
        self._closing: set[asyncio.Task[None]] = set()

    def lane(self, key: ResourceKey) -> object:
        """A cluster that hangs takes no worker from another, and its many topics none from its users."""
        return (cluster_of(obj), key.kind) if (obj := self.catalog.objects.get(key)) else key

    def _wake_all(self, resources: Iterable[Object]) -> None:
        for each in resources:
            self._wake(ResourceKey.of(each))

    def _wake_site(self, cluster: ClusterKey) -> None:
        self._wake_all(self.catalog.of_kinds(cluster, DECLARED_KINDS))
        for kind in (ACCESS, GAUGES):
            self._wake(ResourceKey(kind, *cluster))

    def _wake_dependants(self, obj: Object) -> None:
        cluster, catalog, kind = cluster_of(obj), self.catalog, obj["kind"]
        peers = [peer.cluster for peer in site.link.peers] if (site := self._sites.get(cluster)) else []
        if kind != TOPIC or catalog.count(cluster, USER):
            for each in filter(None, [cluster, *(peers if kind == NAMESPACE else ())]):
                self._wake(ResourceKey(ACCESS, *each))
        if kind == NAMESPACE or any(letter_topics(obj)):
            self._wake(ResourceKey(GAUGES, *cluster))
        if kind != USER:
            path = path_of(obj)
            parents = filter(is_leaving, catalog.claiming(cluster, parent_of(path)))
            rivals = (each for each in catalog.claiming(cluster, path) if ResourceKey.of(each) != ResourceKey.of(obj))
            children = (each for each in catalog.under(cluster, path) if not holds(each, "Ready"))
            self._wake_all([*parents, *rivals, *children])

    def _changed(self, before: Object | None, after: Object | None) -> None:
        if after and _wish(before) != _wish(after):
            self._wake(ResourceKey.of(after))
        if (_wish(before), _gist(before)) != (_wish(after), _gist(after)):
            for obj in filter(None, (before, after)):
                self._wake_dependants(obj)

    def complete(self) -> None:
        """Who owns what, and who may do what, is known only once every resource is."""
        if not self.catalog.is_complete:
            self.catalog.is_complete = True
            for cluster in self._sites.keys() | set(map(cluster_of, self.catalog.objects.values())):
                self._wake_site(cluster)

    def _drop(self, cluster: ClusterKey) -> None:
        if site := self._sites.pop(cluster, None):
            self._closing.add(task := asyncio.create_task(site.api.close()))
            task.add_done_callback(self._closing.discard)
            self._wake_peers(site.link)

    def _wake_peers(self, link: Link) -> None:
        for peer in filter(None, (peer.cluster for peer in link.peers)):
            if peer in self._sites:
                self._wake_cluster(peer)

    def follow(self, cluster: ClusterKey, link: Link | None, guard: GuardWatch | None) -> None:
        """After each pass over a cluster."""
        site = self._sites.get(cluster)
        if not link or not guard:
            if cluster not in self._absent:
                self._drop(cluster)
                self._absent.add(cluster)
                self._wake_site(cluster)
            return
        self._absent.discard(cluster)
        before = site and site.link
        site = self._sites[cluster] = site or Site(link, self._pulsar.resources(), guard, self.catalog)
        if link.brokers and not (before and before.brokers and before.connection == link.connection):
            site.api.use(link.connection)
        site.link, site.api.brokers = link, link.brokers
        if not before or (before, bool(before.brokers)) != (link, bool(link.brokers)):
            self._wake_site(cluster)
            self._wake_peers(link)

    def stop(self) -> None:
        for cluster in list(self._sites):
            self._drop(cluster)

    async def _access(self, site: Site) -> float | None:
        before = dict(site.granted), site.swept
        try:
            return await keep_access(site)
        finally:
            if (site.granted, site.swept) != before:
                self._wake_all(filterfalse(is_settled, self.catalog.of_kinds(site.link.key, [USER])))

    async def _gauges(self, site: Site) -> float | None:
        dead_letters, replication = site.dead_letters, site.replication
        try:
            return await read_gauges(site)
        finally:
            CLUSTER_METRICS.show_flows(site.link.key, site.dead_letters, site.replication)
            news = {path for path, count in site.dead_letters.items() if dead_letters.get(path) != count}
            topics = site.topics_with_letters() if news else ()
            self._wake_all(topic for topic in topics if any(each.path in news for each in letter_topics(topic)))
            changed = (path for path in site.replication if site.replication[path] != replication.get(path))
            self._wake_all(filter(None, map(site.owner, changed)))

    async def _over_cluster(self, key: ResourceKey) -> float | None:
        site = self._sites.get((key.namespace, key.name))
        if not site or not site.link.brokers or (site.link.is_paused and key.kind == ACCESS):
            return None
        return await (self._access(site) if key.kind == ACCESS else self._gauges(site))

    async def reconcile(self, key: ResourceKey) -> float | None:
        """Returns the seconds until the next pass, or None to wait for a change."""
        if not self.catalog.is_complete:
            return None
        if key.kind in (ACCESS, GAUGES):
            return await self._over_cluster(key)
        if not (resource := self.catalog.objects.get(key)):
            return None
        cluster, title = cluster_of(resource), "PulsarCluster " + "/".join(cluster_of(resource))
        if site := self._sites.get(cluster):
            return await self._passes.run(resource, site)
        if self._served and cluster[0] not in self._served:
            cure = "add that namespace to the operator's watchNamespaces"
            await self._passes.without_cluster(resource, Refusal(f"spec.cluster: {title} is not served: {cure}"))
        elif cluster in self._absent:
            await self._passes.without_cluster(resource, Waiting("NoCluster", f"{title} does not exist"))
        else:
            self._wake_cluster(cluster)
        return None
