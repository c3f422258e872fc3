"""A support archive. It holds no Secret, no conf file and no pod's environment."""

import asyncio
import json
import zipfile
from dataclasses import asdict
from pathlib import Path

from pulsar_operator.api.fields import Object
from pulsar_operator.api.names import OPERATOR
from pulsar_operator.api.observation import Observation
from pulsar_operator.api.pods import Pod
from pulsar_operator.cli.kubectl import Kubectl
from pulsar_operator.cli.reach import Reach, ReachError
from pulsar_operator.cli.redaction import Redaction
from pulsar_operator.doctor.finding import Finding

LOG_LIMITS = ("--tail=2000", "--limit-bytes=2000000")
LOG_SECONDS = 20


def _outline(obj: Object) -> Object:
    meta, spec = obj["metadata"], obj.get("spec", {})
    return {
        "kind": obj["kind"],
        "metadata": {key: meta[key] for key in ("name", "labels", "creationTimestamp") if key in meta},
        "spec": {key: spec[key] for key in ("replicas", "nodeName", "storageClassName", "resources") if key in spec},
        "status": obj.get("status", {}),
    }


def _events(kubectl: Kubectl, seen: Observation) -> list[Object]:
    ours = {seen.names.name, *(name for objects in seen.objects.values() for name in objects)}
    return [
        {"object": event["involvedObject"]["name"]}
        | {key: event.get(key) for key in ("lastTimestamp", "reason", "message")}
        for event in kubectl.objects("get", "events")
        if event["involvedObject"].get("name") in ours
    ]


async def _logs(kubectl: Kubectl, seen: Observation) -> dict[str, str]:
    reach, logs = Reach(kubectl), {}

    async def read(*arguments: str) -> str:
        try:
            async with reach.turns, asyncio.timeout(LOG_SECONDS):
                return await reach.output(*arguments)
        except (ReachError, TimeoutError) as error:
            return f"not read: {error!r}\n"

    async def of_pod(pod: Pod) -> None:
        logs[f"logs/{pod.name}.log"] = await read("logs", pod.name, *LOG_LIMITS)
        if pod.restarts:
            logs[f"logs/{pod.name}.previous.log"] = await read("logs", pod.name, "--previous", *LOG_LIMITS)

    async def of_operator() -> None:
        selector, lines = f"--selector=app.kubernetes.io/name={OPERATOR}", []
        places = await read("get", "pods", "--all-namespaces", selector, "-ojsonpath={.items[*].metadata.namespace}")
        for namespace in set() if places.startswith("not read") else set(places.split()):
            lines += (await read("logs", f"--namespace={namespace}", selector, *LOG_LIMITS)).splitlines(keepends=True)
        # The rest is about other people's clusters.
        logs["logs/operator.log"] = "".join(
            line for line in lines if f" {seen.names.namespace}/{seen.names.name}:" in line
        )

    await asyncio.gather(of_operator(), *map(of_pod, map(Pod, seen.objects["Pod"].values())))
    return logs


def write_report(kubectl: Kubectl, seen: Observation, findings: list[Finding], path: Path) -> None:
    redaction, maps = Redaction(seen.resource["spec"]), seen.objects["ConfigMap"]
    records = [maps[name] for name in (seen.names.record, seen.names.guard_record) if name in maps]
    documents = {
        "findings.json": list(map(asdict, findings)),
        "status.json": seen.resource.get("status", {}),
        "objects.json": [_outline(obj) for objects in seen.objects.values() for obj in objects.values()],
        "records.json": {record["metadata"]["name"]: record.get("data") for record in records},
        "events.json": _events(kubectl, seen),
    }
    files = {name: json.dumps(redaction.data(value), indent=1) for name, value in documents.items()}
    files |= {name: redaction.text(text) for name, text in asyncio.run(_logs(kubectl, seen)).items()}
    with zipfile.ZipFile(path, "x", zipfile.ZIP_DEFLATED) as archive:
        for name, text in sorted((files | {"spec.json": json.dumps(redaction.data(redaction.spec), indent=1)}).items()):
            archive.writestr(name, text)
