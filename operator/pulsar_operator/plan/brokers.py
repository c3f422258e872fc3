"""Brings the brokers to the wanted revision and number. One leaves at a time, and only after it has been emptied."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from pulsar_operator.api.actions import Action, Announce, Apply, Delete, Patch
from pulsar_operator.api.errors import is_rejection_of
from pulsar_operator.api.fields import Object
from pulsar_operator.api.names import JOINED_ANNOTATION, NO_ROOM_ANNOTATION, Component
from pulsar_operator.api.observation import Observation
from pulsar_operator.api.pods import Pod
from pulsar_operator.plan import handover
from pulsar_operator.plan.broker_pods import (
    broker_deployments,
    is_proven,
    leaving_since,
    live_brokers,
    refusal_of,
    serving_brokers,
)
from pulsar_operator.plan.children import ensure, live_twin
from pulsar_operator.plan.roll import WAITING, Roll, is_broken, is_held, is_suspect
from pulsar_operator.plan.room import could_take_place, is_quota_refusal, lacks_room
from pulsar_operator.scaling.capacity import Capacity


@dataclass
class BrokerRoll(Roll):
    cordoned: list[Pod] = field(default_factory=list)
    """Pulsar should give them no bundles."""
    moves_bundles: bool = False


def _replicas(deployment: Object | None) -> int:
    return int(deployment["spec"]["replicas"]) if deployment else 0


def _scale(deployment: Object, replicas: int) -> Action:
    return Patch(deployment, {"spec": {"replicas": replicas}})


def old_deployments(seen: Observation, deployment: Object) -> list[Object]:
    return [live for live in broker_deployments(seen) if live is not live_twin(seen, deployment)]


def _was_rejected(seen: Observation, deployment: Object) -> bool:
    """Only the status remembers that the last pass could not apply it."""
    stalled = seen.status.condition("Stalled")
    return bool(stalled and is_rejection_of(deployment, stalled.message))


class _Brokers:
    def __init__(self, seen: Observation, deployment: Object, storage: Roll, capacity: Capacity) -> None:
        self.seen, self.deployment, self.capacity = seen, deployment, capacity
        self.live, self.olds = live_twin(seen, deployment), old_deployments(seen, deployment)
        self.wanted, self.old_count = _replicas(deployment), sum(map(_replicas, self.olds))
        self.updated = live_brokers(seen, deployment)
        self.proven = [pod for pod in self.updated if is_proven(seen, pod)]
        self.failures = [
            f"{pod.name} cannot publish ({verdict.detail})"
            for pod in self.updated
            if (verdict := seen.broker_health.get(pod.name)) and not verdict.passed
        ]
        self.held = bool(self.olds) and is_held(storage, deployment, self.olds)
        self.rejected = bool(self.olds) and _was_rejected(seen, deployment)
        refusal = refusal_of(self.live) if self.live else None
        self.forbidden = bool(self.old_count and refusal and not is_quota_refusal(refusal))
        # It may last for days, so everything but the roll has to go on.
        self.at_standstill = self.held or self.rejected or self.forbidden
        self.has_worked = bool(self.proven) or any(pod.annotation(JOINED_ANNOTATION) for pod in self.updated)
        failed = len(self.failures) + sum(is_broken(seen, pod) for pod in self.updated)
        self.has_only_failed = not self.has_worked and 0 < len(self.updated) <= failed
        self.in_doubt = not self.has_worked and bool(
            self.at_standstill or self.has_only_failed or refusal or self.failures or is_suspect(self.updated)
        )
        fitting = self.live["metadata"].get("annotations", {}).get(NO_ROOM_ANNOTATION) if self.live else None
        self.no_room = fitting is not None
        if fitting and fitting.isdecimal() and self.old_count and not self.at_standstill:
            # Fewer brokers fit than are wanted. The roll would wait for the rest, and it may be their cure.
            self.wanted = min(self.wanted, int(fitting) or self.wanted)
        self.stopping = any(pod.is_stopping(seen.now) for pod in seen.pods(Component.BROKER))
        self.stand_in = self._stand_in() if self.in_doubt or self.at_standstill else None

    def _stand_in(self) -> Object | None:
        """The old Deployment that provides added brokers while the new one cannot."""

        def proven(old: Object) -> int:
            return sum(is_proven(self.seen, pod) for pod in live_brokers(self.seen, old))

        if any(map(proven, self.olds)):
            return max(self.olds, key=proven)
        if self.at_standstill and not self.old_count and not _replicas(self.live):
            # No broker runs. Revisions that were made during the standstill never have.
            return min(self.olds, key=lambda old: old["metadata"]["creationTimestamp"])
        return None

    def _missing(self) -> int:
        """The brokers that neither revision has been asked for, or can be counted on for."""
        if self.has_worked:
            return self.wanted - self.old_count - sum(not is_broken(self.seen, pod) for pod in self.updated)
        keeps_place_for_trial = self.no_room and bool(_replicas(self.live) or not self.at_standstill)
        return self.wanted - self.old_count - keeps_place_for_trial

    def _drop_useless(self, old: Object) -> Iterator[Action]:
        alive, replicas = live_brokers(self.seen, old), _replicas(old)
        present = len(alive) if refusal_of(old) else max(replicas, len(alive))
        # A ReplicaSet removes its unready pods first.
        useful = present - sum(is_broken(self.seen, pod) for pod in alive)
        if useful < replicas:
            yield _scale(old, useful)
        elif not replicas and not alive and not self.stopping:
            yield Delete(old)

    def tend_old(self) -> Iterator[Action]:
        """While the new revision is in doubt, the old ones stay whole, unless a standstill could keep them for days."""
        if not self.in_doubt or (self.at_standstill and self.stand_in):
            others = (old for old in self.olds if old is not self.stand_in)
            yield from (action for old in others for action in self._drop_useless(old))
        if self.stand_in and (missing := self._missing()) > 0:
            yield _scale(self.stand_in, _replicas(self.stand_in) + missing)

    def note_room(self) -> Iterator[Action]:
        if not self.live:
            return
        old = next(filter(_replicas, self.olds), None)
        if self.no_room and not old:
            yield Patch(self.live, {"metadata": {"annotations": {NO_ROOM_ANNOTATION: None}}})
        placed = [pod for pod in live_brokers(self.seen) if pod.node]
        is_trying = any(pod in self.updated and pod not in self.proven for pod in placed)
        is_short = 0 < len(placed) < self.wanted
        is_surge_stuck = lacks_room(self.seen, self.live, is_short) and not is_trying
        if not old or self.no_room or self.at_standstill or self.stopping or not is_surge_stuck:
            return
        running = [pod for pod in live_brokers(self.seen, old) if pod in placed]
        if self.proven or could_take_place(self.seen, self.deployment, old, running):
            fitting = str(len(placed)) if is_short else "true"
            changes = {
                "metadata": {"annotations": {NO_ROOM_ANNOTATION: fitting}},
                "spec": {"replicas": len(self.proven)},
            }
            yield Patch(self.live, changes)
            yield Announce("NoRoom", "There is no room for one more broker, so each is emptied and then replaced")

    def grow(self) -> Iterator[Action]:
        room = self.wanted - self.old_count + (not self.no_room)
        # A hold protects no broker if only the new revision works, as after a revert.
        if (self.held and (self.stand_in or not self.has_worked)) or (self.no_room and self.stopping):
            room = 0
        elif self.old_count and self.in_doubt:
            room = min(room, 1)
        replicas = max(_replicas(self.live), min(self.wanted, room)) if self.wanted else 0
        if self.old_count and self.has_only_failed:
            # One pod goes on trying the new revision. More would take the room of brokers that work.
            replicas = min(replicas, 1)
        elif self.forbidden:
            replicas = min(replicas, len(self.updated) + 1)
        yield from ensure(self.seen, self.deployment | {"spec": self.deployment["spec"] | {"replicas": replicas}})

    def departure(self) -> tuple[Object, list[Pod], str] | None:
        """The Deployment that is to lose a pod, the pods that would be left with the load, and the reason."""
        seen, too_many = self.seen, f"because {self.wanted} brokers are wanted"
        if self.live and _replicas(self.live) > self.wanted > 0:
            if seen.guard.holds_work and not self.old_count and not any(map(leaving_since, self.updated)):
                # Brokers look idle while they wait for the bookies.
                return None
            order = handover.in_order_of_leaving(seen, self.updated)
            return self.live, order[-self.wanted :], too_many
        # Without room, an old broker makes way once every new one works.
        makes_way = self.no_room and len(self.proven) >= _replicas(self.live) and not self.at_standstill
        if not self.old_count or len(self.proven) + self.old_count + makes_way <= self.wanted:
            return None
        outdated = handover.in_order_of_leaving(seen, [pod for old in self.olds for pod in live_brokers(seen, old)])
        owners = (old for pod in outdated for old in self.olds if pod in live_brokers(seen, old))
        old = next(filter(_replicas, owners), None) or next(filter(_replicas, self.olds))
        if self.at_standstill:
            return old, [*self.proven, *outdated[1:]], too_many
        return old, self.proven or outdated[1:], "whose settings are out of date"

    def depart(self, deployment: Object, staying: list[Pod], why: str) -> tuple[Roll, Pod | None]:
        pods = handover.in_order_of_leaving(self.seen, live_brokers(self.seen, deployment))
        replicas = _replicas(deployment)
        if len(pods) > replicas:
            return Roll([], "stopping a broker"), pods[0]
        if len(pods) < replicas or not pods[0].ready or not self.wanted:
            return Roll([_scale(deployment, replicas - 1 if self.wanted else 0)], "removing a broker"), None
        able = [pod for pod in staying if pod in serving_brokers(self.seen) and pod != pods[0]]
        if emptying := handover.empty(self.seen, pods[0], able, self.capacity, why):
            return emptying, pods[0]
        loaded = handover.mark_loaded(self.seen) if self.old_count else []
        return Roll([*loaded, _scale(deployment, replicas - 1)], f"stopping {pods[0].name}"), pods[0]

    def _recall_others(self, leaver: Pod | None) -> Iterator[Action]:
        """A ReplicaSet can take another pod than the one that was emptied, and an edit can call the departure off."""
        for deployment in broker_deployments(self.seen):
            if len(pods := live_brokers(self.seen, deployment)) <= _replicas(deployment):
                yield from (handover.recall(pod) for pod in pods if leaving_since(pod) and pod != leaver)

    def _progress(self, step: Roll) -> str | None:
        unchecked = (pod for pod in self.updated if pod.ready and pod not in self.proven)
        progress = step.progress or next((f"waiting for {pod.name} to publish a message" for pod in unchecked), None)
        if self.olds and not self.old_count:
            return progress or "removing brokers of an earlier revision"
        progress = self.failures[0] if self.failures else progress
        if not self.olds:
            return progress
        detail = WAITING if self.held else progress or "replacing them one at a time"
        return f"{self.old_count} brokers are out of date; {detail}"

    def plan(self) -> BrokerRoll:
        step, leaver = Roll([*self.tend_old()] or [*self.note_room()]), None
        rolls = bool(self.old_count) and not self.in_doubt and not self.at_standstill
        if not step.actions:
            if departure := self.departure():
                step, leaver = self.depart(*departure)
            elif not rolls:
                step = handover.fill(self.seen, self.capacity, self.updated if self.in_doubt else [])
            # Applying comes first, because it repeats the count that was seen.
            step.actions[:0] = [*(() if self.rejected else self.grow()), *self._recall_others(leaver)]
        if self.rejected:
            step.actions += (
                replace(each, was_rejected=True) if isinstance(each, Apply) else each for each in self.grow()
            )
        untried = [pod for pod in self.updated if self.old_count and pod not in self.proven]
        cordoned = [*untried, *(pod for pod in live_brokers(self.seen) if leaving_since(pod) or pod == leaver)]
        moves_bundles = bool(step.progress) or bool(self.live and rolls)
        return BrokerRoll(step.actions, self._progress(step), cordoned=cordoned, moves_bundles=moves_bundles)


def roll_brokers(seen: Observation, deployment: Object, storage: Roll, capacity: Capacity) -> BrokerRoll:
    return _Brokers(seen, deployment, storage, capacity).plan()
