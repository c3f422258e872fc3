"""Who may do what. The operator owns every permission of the roles that it derives, and no other."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

from pulsar_operator.api.declared import is_leaving
from pulsar_operator.api.fields import Object
from pulsar_operator.api.link import Link
from pulsar_operator.api.user import Permission, is_derived, role_of
from pulsar_operator.plan.letters import letter_topics

Grants = dict[tuple[str, str], frozenset[str]]
"""The actions for each path and role."""
Grant = tuple[str, str, Iterable[str]]


def merged(grants: Iterable[Grant]) -> Grants:
    found: Grants = {}
    for path, role, actions in grants:
        found[path, role] = found.get((path, role), frozenset()).union(actions)
    return found


def of_user(user: Object, link: Link, topic_at: Callable[[str], Object | None]) -> Iterator[Grant]:
    """The API server has checked the permissions, so they hold even if the rest of the spec is refused."""
    role, permissions = role_of(user), (Permission(**each) for each in user["spec"].get("permissions", []))
    for permission in () if is_leaving(user) else permissions:
        if link.admits(user["metadata"]["namespace"], permission.path):
            yield permission.path, role, permission.actions
            if "consume" in permission.actions and (topic := topic_at(permission.path)):
                for letters in letter_topics(topic):
                    yield letters.path, role, ("produce",) if letters.is_dead else ("produce", "consume")


def by_namespace(grants: Grants) -> dict[str, Grants]:
    found: dict[str, Grants] = defaultdict(dict)
    for (path, role), actions in grants.items():
        found["/".join(path.split("/")[:2])][path, role] = actions
    return found


def corrections(wanted: Grants, found: Grants) -> Grants:
    """Revocations, which have no actions, come first."""
    surplus = {grant: frozenset[str]() for grant in found if is_derived(grant[1]) and grant not in wanted}
    return surplus | {grant: actions for grant, actions in wanted.items() if found.get(grant) != actions}
