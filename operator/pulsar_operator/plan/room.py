"""Whether a roll has to stop an old broker before a new one can start."""

from pulsar_operator.api.fields import Object, amount
from pulsar_operator.api.observation import Observation
from pulsar_operator.api.pods import Pod, seconds_since
from pulsar_operator.plan.broker_pods import live_brokers, refusal_of

# The scheduler and quotas take a moment to see that an earlier pod has gone.
PATIENCE_SECONDS = 20
# While brokers are missing already, a cluster autoscaler gets time to bring nodes before one more goes.
SHORTAGE_PATIENCE_SECONDS = 240


def _requests(spec: Object) -> dict[str, float]:
    requests = [container.get("resources", {}).get("requests", {}) for container in spec["containers"]]
    return {name: float(sum(amount(each.get(name, 0)) for each in requests)) for name in ("cpu", "memory")}


def _placement(deployment: Object) -> list[object]:
    spec = deployment["spec"]["template"]["spec"]
    return [spec.get("nodeSelector"), spec.get("affinity", {}).get("nodeAffinity")]


def is_quota_refusal(refusal: Object | None) -> bool:
    return bool(refusal and "exceeded quota" in refusal["message"])


def lacks_room(seen: Observation, deployment: Object, is_short: bool) -> bool:
    patience = SHORTAGE_PATIENCE_SECONDS if is_short else PATIENCE_SECONDS
    refusal = refusal_of(deployment)
    if refusal and is_quota_refusal(refusal):
        return seconds_since(refusal.get("lastTransitionTime"), seen.now) > patience
    pods = live_brokers(seen, deployment)
    return any(pod.unschedulable and pod.seconds_unready(seen.now) > patience for pod in pods)


def could_take_place(seen: Observation, new: Object, old: Object, old_pods: list[Pod]) -> bool:
    """A pod that no node could run must not cost a broker. The only broker goes only for one that asks no more."""
    wanted, held = (_requests(deployment["spec"]["template"]["spec"]) for deployment in (new, old))
    offers = [held]
    if len(old_pods) > 1:
        nodes = filter(None, (seen.allocatable.get(pod.node or "") for pod in old_pods))
        offers += [{name: float(amount(node.get(name, 0))) for name in wanted} for node in nodes]
    fits = any(all(wanted[name] <= offer[name] for name in wanted) for offer in offers)
    return fits and _placement(new) == _placement(old)
