"""A PulsarUser's Secret. Its rights are given by the pass over the cluster's access."""

from datetime import timedelta

from pulsar_operator.api.declared import USER, parent_of, path_of, tenant_of
from pulsar_operator.api.errors import Refusal, Waiting
from pulsar_operator.api.fields import Object, duration
from pulsar_operator.api.names import GROUP, OPERATOR, VERSION
from pulsar_operator.api.observation import secret_data
from pulsar_operator.api.user import UserSpec, role_of
from pulsar_operator.controllers.declared.work import Work, forbidden
from pulsar_operator.pki import keys, tokens
from pulsar_operator.plan import grants
from pulsar_operator.plan.credentials import encoded
from pulsar_operator.plan.declared_status import holds


def _unready(work: Work, wanted: grants.Grants) -> Waiting | None:
    for namespace, own in grants.by_namespace(wanted).items():
        if missing := [grant[0] for grant in own if work.site.granted.get(namespace, {}).get(grant) != own[grant]]:
            return Waiting(
                "WaitingForRights", f"Its rights on {missing[0]} are not in place; that must exist in Pulsar"
            )
    return None


def _unmade_topic(work: Work, wanted: grants.Grants) -> Waiting | None:
    """An application that started sooner could create a topic itself, in the wrong shape."""
    topics = (topic for path, _ in wanted for topic in work.site.children(path))
    topic = next((each for each in topics if not holds(each, "Ready") and not holds(each, "Stalled")), None)
    if not topic:
        return None
    work.due_in = 1
    return Waiting("WaitingForTopic", f"Waiting for the PulsarTopics of {parent_of(path_of(topic))}")


async def _live_secret(work: Work, name: str) -> Object | None:
    meta = work.resource["metadata"]
    live = await work.kube.get("Secret", meta["namespace"], name)
    owners = live["metadata"].get("ownerReferences", []) if live else []
    if live and not any((owner["kind"], owner["name"]) == (USER, meta["name"]) for owner in owners):
        cure = "delete it, or create this resource again with another spec.secretName"
        raise Refusal(f"Secret {name} exists, and is not this user's: {cure}", "NameTaken")
    return live


def _manifest(user: Object, name: str, data: dict[str, bytes]) -> Object:
    owner = {"apiVersion": f"{GROUP}/{VERSION}", "kind": USER, "controller": True}
    metadata = {
        "name": name,
        "namespace": user["metadata"]["namespace"],
        "labels": {"app.kubernetes.io/managed-by": OPERATOR},
        "ownerReferences": [owner | {key: user["metadata"][key] for key in ("name", "uid")}],
    }
    return {"kind": "Secret", "metadata": metadata, "data": encoded(data)}


async def _keep_secret(work: Work, name: str, live: Object | None, lifetime: timedelta) -> None:
    link, current = work.site.link, secret_data(live or {})
    data, expires = {key: value for key, value in link.connection.items() if key != "token"}, None
    if link.token_key:
        token, key = current.get("token", b""), keys.load(link.token_key)
        data["token"], expires = tokens.keep_or_renew(token, role_of(work.resource), key, lifetime, work.now)
        work.due_in = (expires - lifetime / 2 - work.now).total_seconds() + 1
    manifest = _manifest(work.resource, name, data)
    is_same = all(current.get(key) == data.get(key) for key in (*data, "token", "ca.crt"))
    if not live or not is_same or manifest["metadata"]["ownerReferences"][0] not in live["metadata"]["ownerReferences"]:
        await (work.kube.apply(manifest) if live else work.kube.create(manifest))
    work.status |= {"secretName": name, "tokenExpires": expires and f"{expires:%FT%TZ}"}


async def reconcile(work: Work) -> None:
    site, spec, meta = work.site, work.spec(UserSpec), work.resource["metadata"]
    denied = [each.path for each in spec.permissions if not site.link.admits(meta["namespace"], each.path)]
    work.refusals += [forbidden(work, "spec.permissions", tenant_of(path)) for path in denied[:1]]
    name, wanted = spec.secret_name or meta["name"], grants.merged(grants.of_user(work.resource, site.link, site.owner))
    # Any valid token can read the brokers' metrics, which name every topic.
    if not wanted:
        return
    live, waiting = await _live_secret(work, name), _unready(work, wanted)
    if (live and "name" in work.status) or not (waiting := waiting or _unmade_topic(work, wanted)):
        await _keep_secret(work, name, live, duration(spec.token_lifetime))
        work.status["name"] = role_of(work.resource)
    if waiting:
        raise waiting
