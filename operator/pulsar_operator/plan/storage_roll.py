"""Brings ZooKeeper and then the bookies up to date, one pod at a time, and only while the data can spare it."""

from pulsar_operator.api.actions import Action, Announce, Delete
from pulsar_operator.api.fields import Object
from pulsar_operator.api.names import ERASES_ANNOTATION, LEAVING_ANNOTATION, Component, ordinal_of
from pulsar_operator.api.objects import is_terminating
from pulsar_operator.api.observation import Observation
from pulsar_operator.api.pods import Pod
from pulsar_operator.plan import evictions
from pulsar_operator.plan.children import is_applied, live_twin
from pulsar_operator.plan.claims import claims_of, replace_unusable_claims
from pulsar_operator.plan.differences import what_changed
from pulsar_operator.plan.roll import Roll, deferral, is_broken, is_suspect
from pulsar_operator.plan.storage_health import absent_members, lack_of_writers, shortfalls
from pulsar_operator.plan.volumes import grows_only_offline
from pulsar_operator.render.blueprint import Blueprint


def _current_revision(seen: Observation, stateful_set: Object) -> str | None:
    """None until Kubernetes has taken the template in: a pod deleted before that would come back as it was."""
    live = live_twin(seen, stateful_set)
    if not live or not is_applied(seen, stateful_set) or is_terminating(live):
        return None
    status = live.get("status", {})
    return status["updateRevision"] if status.get("observedGeneration") == live["metadata"]["generation"] else None


class _Tier:
    def __init__(
        self, seen: Observation, cluster: Blueprint, component: Component, stateful_set: Object, revision: str
    ) -> None:
        self.seen, self.component, self.stateful_set, self.revision = seen, component, stateful_set, revision
        self.bookies = cluster.record.bookies
        self.claims = [claim for claim in claims_of(seen) if claim.conditions]
        pods = [pod for pod in seen.pods(component) if ordinal_of(pod.name) < stateful_set["spec"]["replicas"]]
        outdated = [pod for pod in pods if self._is_old(pod) or self.is_growing(pod)]
        self.is_suspect = is_suspect([pod for pod in pods if not self._is_old(pod)])
        self.broken = [pod for pod in outdated if is_broken(seen, pod)]
        # A bookie that is being emptied is about to go anyway.
        self.outdated = sorted((pod for pod in outdated if not pod.annotation(LEAVING_ANNOTATION)), key=self._order)
        self.is_on_its_way = len(pods) < stateful_set["spec"]["replicas"] or any(map(self._is_restarting, pods))

    def _is_restarting(self, pod: Pod) -> bool:
        if pod.terminating:
            return pod.is_stopping(self.seen.now)
        return not pod.ready and not is_broken(self.seen, pod)

    def _is_old(self, pod: Pod) -> bool:
        return pod.label("controller-revision-hash") != self.revision

    def is_growing(self, pod: Pod) -> bool:
        return grows_only_offline(self.seen, pod, self.claims)

    def _order(self, pod: Pod) -> tuple[bool, bool, int]:
        """ZooKeeper's leader goes last, which costs one election in all. A full bookie costs no writer."""
        server, read_only = self.seen.zookeeper.get(pod.name), self.seen.metadata and self.seen.metadata.read_only
        is_full = any(each.pod == pod.name and each.id in (read_only or ()) for each in self.bookies)
        return bool(server and server.is_leader), not is_full, -ordinal_of(pod.name)

    def reason(self, pod: Pod) -> str:
        if not self._is_old(pod):
            return "its volume grows only at the next mount"
        return f"this changed: {what_changed(self.seen, pod, self.stateful_set['spec']['template'])}"

    def restart(self, pod: Pod) -> list[Action]:
        return [Delete(pod.raw), Announce("Restarting", f"Restarting {pod.name}, as {self.reason(pod)}")]

    def roll(self, cluster: Blueprint, hindrance: str | None) -> Roll:
        seen, pod, is_bookie = self.seen, self.outdated[0], self.component is Component.BOOKIE
        left = f"{len(self.outdated)} {self.component} pods are out of date, as {self.reason(pod)}"
        record, counts = cluster.record, (cluster.quorum.ensemble, cluster.replicas(Component.BOOKIE))
        lack = lack_of_writers(seen, record, *counts, pod.name) if is_bookie else None
        # Copies cannot be restored before a full bookie has room again, and some never can after a restore.
        frees_space = is_bookie and self.is_growing(pod) and lack_of_writers(seen, record, *counts)
        ends_hold = is_bookie and int(pod.annotation(ERASES_ANNOTATION) or 0) < (record.erased_before or 0)
        missing = absent_members(seen, record) if frees_space or ends_hold else shortfalls(seen, record)
        if hindrance := next(iter(missing), hindrance or lack):
            return Roll([], f"{left}; waiting because {hindrance}")
        actions = self.restart(pod) if evictions.are_refused(seen, self.component) else []
        return Roll(actions, f"{left}; restarting {pod.name}", True, stopping=self.component, rolls_bookies=is_bookie)


def roll_storage(seen: Observation, cluster: Blueprint, stateful_sets: dict[Component, Object], is_busy: bool) -> Roll:
    """`is_busy` says that members are being changed."""
    tiers: list[_Tier] = []
    for component, stateful_set in stateful_sets.items():
        if not (revision := _current_revision(seen, stateful_set)):
            return Roll([], f"updating StatefulSet {stateful_set['metadata']['name']}", True)
        if actions := list(replace_unusable_claims(seen, cluster, component)):
            return Roll(actions, "replacing claims that never got a volume", True)
        tiers.append(_Tier(seen, cluster, component, stateful_set, revision))
    for n, tier in enumerate(tiers, 1):
        if tier.broken and not any(each.is_suspect for each in tiers[:n]):
            pod = tier.broken[0]
            return Roll(tier.restart(pod), f"replacing {pod.name}, which is broken and out of date", True)
    roll, is_on_its_way = Roll(), any(tier.is_on_its_way for tier in tiers)
    if first := next((each for each in tiers if each.outdated), None):
        is_growing = any(tier.is_growing(pod) for tier in tiers for pod in tier.outdated)
        outdated = [pod for tier in tiers for pod in tier.outdated]
        if not is_growing and (deferred := deferral(seen, cluster.spec, outdated)):
            roll.deferred = deferred
        else:
            hindrance = "members are being changed" if is_busy else "a pod is starting" if is_on_its_way else None
            roll = first.roll(cluster, hindrance)
    roll.holds_others |= is_busy or is_on_its_way or any(tier.is_suspect for tier in tiers)
    return roll
