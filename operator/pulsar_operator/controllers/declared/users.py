"""A PulsarUser's Secret. Its rights are given by the pass over the cluster's access."""

from datetime import timedelta

from pulsar_operator.api.declared import USER, tenant_of
from pulsar_operator.api.errors import Refusal, Waiting
from pulsar_operator.api.fields import Object, duration
from pulsar_operator.api.names import OPERATOR, owner_reference
from pulsar_operator.api.observation import secret_data
from pulsar_operator.api.user import UserSpec, role_of
from pulsar_operator.controllers.declared.work import Work, forbidden
from pulsar_operator.pki import keys, tokens
from pulsar_operator.plan import grants
from pulsar_operator.plan.credentials import encoded
from pulsar_operator.plan.declared_status import holds


def _unready(work: Work, wanted: grants.Grants) -> Waiting | None:
    if work.site.swept is None and not work.site.granted:
        return Waiting("WaitingForCluster", "The cluster's permissions have not been read yet")
    for namespace, own in grants.by_namespace(wanted).items():
        if missing := [grant[0] for grant in own if work.site.granted.get(namespace, {}).get(grant) != own[grant]]:
            return Waiting("WaitingForRights", f"It has no rights on {missing[0]} yet, which must exist in Pulsar")
    return None


def _unmade_topic(work: Work, paths: list[str]) -> Waiting | None:
    """An application that started sooner could create a topic itself, in the wrong shape."""
    for path in paths:
        if any(
            "name" not in each.get("status", {}) and not holds(each, "Stalled") for each in work.site.topics_at(path)
        ):
            work.due_in = 1
            return Waiting("WaitingForTopic", f"Waiting for the PulsarTopics of {path}")
    return None


async def _live_secret(work: Work, name: str) -> Object | None:
    meta = work.resource["metadata"]
    live = await work.kube.get("Secret", meta["namespace"], name)
    owners = live["metadata"].get("ownerReferences", []) if live else []
    if live and not any((owner["kind"], owner["name"]) == (USER, meta["name"]) for owner in owners):
        cure = "delete it, or create this resource again with another spec.secretName"
        raise Refusal(f"Secret {name} exists, and is not this user's: {cure}", "NameTaken")
    return live


def _manifest(user: Object, name: str, data: dict[str, bytes]) -> Object:
    metadata = {
        "name": name,
        "namespace": user["metadata"]["namespace"],
        "labels": {"app.kubernetes.io/managed-by": OPERATOR},
        "ownerReferences": [owner_reference(USER, user["metadata"]["name"], user["metadata"]["uid"])],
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
    obsolete = {key: None for key in ("token", "ca.crt") if key in current and key not in data}
    is_ours = live and live["metadata"]["ownerReferences"] == manifest["metadata"]["ownerReferences"]
    if not live:
        await work.kube.create(manifest)
    elif obsolete or not is_ours or not data.items() <= current.items():
        await work.kube.patch(live, {"metadata": manifest["metadata"], "data": manifest["data"] | obsolete})
    work.status |= {"secretName": name, "tokenExpires": expires and f"{expires:%FT%TZ}"}


async def reconcile(work: Work) -> None:
    site, spec, meta = work.site, work.spec(UserSpec), work.resource["metadata"]
    admitted = [each.path for each in spec.permissions if site.link.admits(meta["namespace"], each.path)]
    if denied := [each.path for each in spec.permissions if each.path not in admitted]:
        work.refusals.append(forbidden(work, "spec.permissions", tenant_of(denied[0])))
    # Any valid token can read the brokers' metrics, which name every topic.
    if not admitted:
        return
    if "serviceUrl" not in site.link.connection or ("token" in site.link.connection and not site.link.token_key):
        raise Waiting("WaitingForCluster", "The cluster has no keys yet")
    name = spec.secret_name or meta["name"]
    wanted = grants.merged(grants.of_user(work.resource, site.link, site.topics_at))
    if not wanted:
        raise Waiting(
            "WaitingForTopic", f"Under a delegation it can produce only to PulsarTopics: declare one in {admitted[0]}"
        )
    live, waiting = await _live_secret(work, name), _unready(work, wanted)
    if (live and "name" in work.status) or not (waiting := waiting or _unmade_topic(work, admitted)):
        await _keep_secret(work, name, live, duration(spec.token_lifetime))
        work.status["name"] = role_of(work.resource)
    if waiting:
        raise waiting
