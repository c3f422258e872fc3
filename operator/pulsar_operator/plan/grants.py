"""Who may do what. The operator owns every permission of the roles that it derives, and no other."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

from pulsar_operator.api.declared import is_leaving, path_of
from pulsar_operator.api.fields import Object
from pulsar_operator.api.guard import namespace_of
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


def _of_permission(permission: Permission, is_delegated: bool, topics: list[Object]) -> Iterator[tuple[str, set[str]]]:
    actions, letters = set[str](permission.actions), [each for topic in topics for each in letter_topics(topic)]
    if is_delegated and not permission.topic and "produce" in actions:
        # The right on a namespace includes its topic of policies, where a message can change another tenant's.
        actions.remove("produce")
        yield from ((path, {"produce"}) for path in (*map(path_of, topics), *(each.path for each in letters)))
    yield permission.path, actions
    if "consume" in actions:
        yield from ((each.path, {"produce"} if each.is_dead else {"produce", "consume"}) for each in letters)


def of_user(user: Object, link: Link, topics_at: Callable[[str], list[Object]]) -> Iterator[Grant]:
    """The API server has checked the permissions, so they hold even if the rest of the spec is refused."""
    role, place = role_of(user), user["metadata"]["namespace"]
    for permission in (Permission(**each) for each in user["spec"]["permissions"] if not is_leaving(user)):
        if link.admits(place, permission.path):
            for path, actions in _of_permission(permission, place != link.key[0], topics_at(permission.path)):
                if actions:
                    yield path, role, actions


def by_namespace(grants: Grants) -> dict[str, Grants]:
    found: dict[str, Grants] = defaultdict(dict)
    for (path, role), actions in grants.items():
        found[namespace_of(path)][path, role] = actions
    return found


def corrections(wanted: Grants, found: Grants) -> Grants:
    """Revocations, which have no actions, come first."""
    surplus = {grant: frozenset[str]() for grant in found if is_derived(grant[1]) and grant not in wanted}
    return surplus | {grant: actions for grant, actions in wanted.items() if found.get(grant) != actions}
