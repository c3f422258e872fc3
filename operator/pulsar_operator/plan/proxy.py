"""The proxies' certificate, and their roll. They hold no state, so their Deployment replaces them by itself."""

from pulsar_operator.api.actions import Patch
from pulsar_operator.api.errors import Refusal
from pulsar_operator.api.fields import Object
from pulsar_operator.api.names import Component
from pulsar_operator.api.observation import Observation
from pulsar_operator.api.proxy import Proxy
from pulsar_operator.pki import certificates
from pulsar_operator.pki.certificates import Pair
from pulsar_operator.plan.children import contains, ensure, live_twin
from pulsar_operator.plan.roll import Roll, deferral, is_broken
from pulsar_operator.plan.trust import has_outdated_trust
from pulsar_operator.render.blueprint import Blueprint


def certificate_for(seen: Observation, proxy: Proxy, brokers: Pair, is_issued: bool) -> tuple[Pair, Refusal | None]:
    """`is_issued` says that the operator makes the brokers' one. If theirs is unusable, proxies keep what they have."""
    name = proxy.tls_secret_name
    try:
        if name:
            return certificates.serving(Pair.read(seen.users_secrets[name]), proxy.hostnames), None
        return brokers if is_issued else certificates.serving(brokers, proxy.hostnames), None
    except KeyError:
        problem = f"spec.proxy.tlsSecretName: Secret {name} does not exist in this namespace; create it"
    except ValueError as error:
        problem = f"spec.proxy.tlsSecretName: Secret {name}: {error}"
        if not name:
            problem = f"spec.proxy.hostnames: the brokers' {error}. Add them, or set spec.proxy.tlsSecretName"
    present = Pair.read(seen.secret(seen.names.proxy_secret))
    return present if name and present.key else brokers, Refusal(problem, "CertificateUnusable")


def roll_proxies(seen: Observation, cluster: Blueprint, deployment: Object | None, others_roll: bool) -> Roll:
    """They go last, as in Pulsar's order of upgrading."""
    pods = seen.pods(Component.PROXY)
    if not deployment:
        return Roll(progress="removing the proxies" if pods else None)
    live, actions, replicas = live_twin(seen, deployment), list(ensure(seen, deployment)), cluster.proxy.replicas
    if not live or all(is_broken(seen, pod) for pod in pods):
        return Roll(actions)
    if actions and not contains(live["spec"]["template"], deployment["spec"]["template"]):
        deferred = None if has_outdated_trust(seen, cluster) else deferral(seen, cluster.spec, pods)
        if deferred or others_roll:
            scaling = [Patch(live, {"spec": {"replicas": replicas}})] if live["spec"]["replicas"] != replicas else []
            waiting = None if deferred else "the proxies are out of date; waiting for the other tiers"
            return Roll([*scaling], waiting, deferred=deferred)
    generation = live["metadata"]["generation"]
    is_moving = len(pods) != replicas or live.get("status", {}).get("observedGeneration", generation) < generation
    return Roll(actions, "starting and stopping proxies, one at a time" if is_moving else None)
