import json
import re

from pulsar_operator.api.observation import CHILD_KINDS
from tests.unit.world import is_ready


def outcome(world, exact=False):
    """The children and the running pods. Unless `exact`, random keys and the names made from them are left out."""
    shape = [
        [
            kind,
            obj["metadata"]["name"],
            obj.get("spec"),
            obj["metadata"].get("annotations", {}).get("note"),
            sorted(obj["data"]) if kind == "Secret" else obj.get("data"),
        ]
        for kind in CHILD_KINDS
        for obj in world.kube.all(kind)
    ]
    shape += sorted(
        json.dumps([pod["owner"], pod["spec"]["containers"], is_ready(pod)]) for pod in world.kube.all("Pod")
    )
    # A line for each object, since `indent` would switch the encoder in C off.
    text = "\n".join(json.dumps(each, sort_keys=True) for each in [*shape, world.racks, world.holding() == {"Ready"}])
    text = text.replace(world.record.instance_id, "ID")
    if exact:
        return text
    for named_after_keys in (r'(broker-)\w{8}(?=\\?")', r'(revision": ")\w{8}', r'(trust": ")\w{8}'):
        text = re.sub(named_after_keys, r"\1HASH", text)
    return text
