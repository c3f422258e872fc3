"""The roll of auto-recovery."""

from pulsar_operator.api.fields import Object
from pulsar_operator.api.names import Component
from pulsar_operator.api.observation import Observation
from pulsar_operator.plan.children import ensure, live_twin
from pulsar_operator.plan.roll import WAITING, Roll, is_broken, is_held


def roll_auto_recovery(seen: Observation, deployment: Object, storage: Roll) -> Roll:
    live, actions = live_twin(seen, deployment), list(ensure(seen, deployment))
    is_serving = any(not is_broken(seen, pod) for pod in seen.pods(Component.AUTO_RECOVERY))
    if actions and live and is_serving and is_held(storage, deployment, [live]):
        return Roll(progress=f"auto-recovery is out of date; {WAITING}")
    return Roll(actions)
