"""One cluster, as its resources meet it."""

import asyncio
from dataclasses import dataclass, field
from weakref import WeakValueDictionary

from pulsar_operator.admin.resources import Resources
from pulsar_operator.api.declared import TOPIC, is_leaving, path_of
from pulsar_operator.api.declared_status import ReplicationStatus
from pulsar_operator.api.fields import Object
from pulsar_operator.api.link import Link
from pulsar_operator.controllers.declared.catalog import Catalog
from pulsar_operator.controllers.guard import GuardWatch
from pulsar_operator.plan.grants import Grants


@dataclass
class Site:
    link: Link
    api: Resources
    guard: GuardWatch
    catalog: Catalog
    granted: dict[str, Grants] = field(default_factory=dict)
    """By namespace, as last read or written."""
    swept: float | None = None
    """When the permissions of every namespace were last read."""
    dead_letters: dict[str, int] = field(default_factory=dict)
    """By dead-letter topic."""
    replication: dict[str, list[ReplicationStatus]] = field(default_factory=dict)
    """By namespace."""
    _locks: WeakValueDictionary[str, asyncio.Lock] = field(default_factory=WeakValueDictionary)

    def turn(self, path: str) -> asyncio.Lock:
        """Pulsar rewrites a tenant, or a namespace's policies, as a whole. Two changes at once can undo each other."""
        return self._locks.setdefault(path, asyncio.Lock())

    def admitted(self, resources: list[Object]) -> list[Object]:
        return [each for each in resources if self.link.admits(each["metadata"]["namespace"], path_of(each))]

    def claimants(self, path: str) -> list[Object]:
        return self.admitted(self.catalog.claiming(self.link.key, path))

    def owner(self, path: str) -> Object | None:
        return next((each for each in self.claimants(path) if not is_leaving(each)), None)

    def children(self, path: str) -> list[Object]:
        return self.admitted(self.catalog.under(self.link.key, path))

    def topics_at(self, path: str) -> list[Object]:
        """The PulsarTopics that manage this topic, or those of this namespace."""
        found = (*self.claimants(path), *self.children(path))
        return [each for each in found if each["kind"] == TOPIC and each is self.owner(path_of(each))]

    def topics_with_letters(self) -> list[Object]:
        return [each for each in self.catalog.with_letters(self.link.key) if each is self.owner(path_of(each))]

    def unmade(self, path: str) -> Object | None:
        """The resource that is still to create this."""
        return owner if (owner := self.owner(path)) and "name" not in owner.get("status", {}) else None
