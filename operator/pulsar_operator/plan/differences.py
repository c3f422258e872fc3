"""Says why a pod is out of date. Values stay out of it, since they could be passwords."""

from collections.abc import Iterator

import javaproperties

from pulsar_operator.api.fields import Object
from pulsar_operator.api.observation import Observation
from pulsar_operator.api.pods import Pod
from pulsar_operator.plan.children import contains
from pulsar_operator.render.files import CONF_FILE


def _files(seen: Observation, spec: Object) -> dict[str, str]:
    name = next((each["configMap"]["name"] for each in spec["volumes"] if each["name"] == "operator-files"), "")
    return dict(seen.objects["ConfigMap"].get(name, {}).get("data", {}))


def _keys(files: dict[str, str]) -> set[tuple[str, str]]:
    confs = (text for name, text in files.items() if name in CONF_FILE.values())
    return {item for text in confs for item in javaproperties.loads(text).items()}


def _differences(seen: Observation, old: Object, new: Object) -> Iterator[str]:
    wanted = new["containers"][0]
    running = next((each for each in old["containers"] if each["name"] == wanted["name"]), wanted)
    if running["image"] != wanted["image"]:
        yield f"image {wanted['image']}"
    if not contains(running.get("resources"), wanted["resources"]):
        yield "resources"
    before, after = ({each["name"]: each.get("value") for each in one["env"]} for one in (running, wanted))
    if any(before.get(name) != after[name] for name in ("PULSAR_MEM", "PULSAR_GC", "PULSAR_EXTRA_OPTS")):
        yield "JVM flags"
    old_files, new_files = _files(seen, old), _files(seen, new)
    if keys := sorted({key for key, _ in _keys(old_files) ^ _keys(new_files)}):
        yield ", ".join(keys[:5]) + (f" and {len(keys) - 5} more keys" if keys[5:] else "")
    if any(text != old_files.get(name) for name, text in new_files.items() if name.endswith(".py")):
        yield "the operator's start script"


def what_changed(seen: Observation, pod: Pod, template: Object) -> str:
    return "; ".join(_differences(seen, pod.raw["spec"], template["spec"])) or "the pod template"
