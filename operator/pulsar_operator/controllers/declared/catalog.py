"""The resources as they were last seen, with indexes. It can lag, so whatever destroys reads its resource again."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from pulsar_operator.api.declared import TOPIC, USER, ClusterKey, ResourceKey, cluster_of, parent_of, path_of
from pulsar_operator.api.fields import Object

_Index = tuple[object, ...]


def _indexes(obj: Object) -> Iterator[_Index]:
    cluster, kind = cluster_of(obj), obj["kind"]
    yield "kind", cluster, kind
    if kind != USER:
        yield "path", cluster, path_of(obj)
        yield "parent", cluster, parent_of(path_of(obj))
    if kind == TOPIC and any("deadLetter" in each or "retry" in each for each in obj["spec"].get("subscriptions", [])):
        yield "letters", cluster


def _version(obj: Object) -> int:
    return int(obj["metadata"]["resourceVersion"])


class Catalog:
    def __init__(self, changed: Callable[[Object | None, Object | None], None]) -> None:
        """`changed` gets a resource as it was and as it is."""
        self.objects: dict[ResourceKey, Object] = {}
        self.is_complete = False
        """Until everything has been listed once, a resource that is absent here may exist."""
        self._changed = changed
        self._index: dict[_Index, set[ResourceKey]] = defaultdict(set)
        self._heard_of: set[ResourceKey] = set()

    def _replace(self, key: ResourceKey, after: Object | None) -> None:
        before = self.objects.pop(key, None)
        for index in _indexes(before) if before else ():
            self._index[index].discard(key)
            if not self._index[index]:
                del self._index[index]
        if after:
            self.objects[key] = after
            for index in _indexes(after):
                self._index[index].add(key)
        self._changed(before, after)

    def note(self, obj: Object, is_gone: bool = False) -> None:
        """Unless something newer is known."""
        key = ResourceKey.of(obj)
        self._heard_of.add(key)
        before = self.objects.get(key)
        if is_gone and before and before["metadata"]["uid"] == obj["metadata"]["uid"]:
            self._replace(key, None)
        elif not is_gone and (not before or _version(before) < _version(obj)):
            self._replace(key, obj)

    def refresh(self, written: Object) -> None:
        """With the answer to a write, which can arrive after the news of a deletion."""
        if ResourceKey.of(written) in self.objects:
            self.note(written)

    @contextmanager
    def listing(self, kind: str, namespace: str | None) -> Iterator[Callable[[list[Object]], None]]:
        """Yields the function that takes the list. Events that came meanwhile may be newer than it."""
        self._heard_of = set()

        def take(listed: list[Object]) -> None:
            found, newer = {ResourceKey.of(obj): obj for obj in listed}, set(self._heard_of)
            known = {key for key in self.objects if key.kind == kind and namespace in (None, key.namespace)}
            for key in known.union(found) - newer:
                self.note(found.get(key) or self.objects[key], is_gone=key not in found)

        yield take

    def _found(self, *index: object) -> list[Object]:
        return [self.objects[key] for key in self._index.get(index, ())]

    def of_kinds(self, cluster: ClusterKey, kinds: Iterable[str]) -> list[Object]:
        return [obj for kind in kinds for obj in self._found("kind", cluster, kind)]

    def count(self, cluster: ClusterKey, kind: str) -> int:
        return len(self._index.get(("kind", cluster, kind), ()))

    def claiming(self, cluster: ClusterKey, path: str) -> list[Object]:
        """The oldest first."""
        found = self._found("path", cluster, path)
        return sorted(found, key=lambda obj: (obj["metadata"]["creationTimestamp"], ResourceKey.of(obj)))

    def under(self, cluster: ClusterKey, path: str) -> list[Object]:
        return self._found("parent", cluster, path)

    def with_letters(self, cluster: ClusterKey) -> list[Object]:
        return self._found("letters", cluster)
