"""StatefulSets, Deployments and disruption budgets."""

from dataclasses import dataclass

from pulsar_operator.api.cluster import Volume
from pulsar_operator.api.fields import Object
from pulsar_operator.api.names import COMPONENT_LABEL, COPIER, NO_EVICTION_ANNOTATION, REVISION_LABEL, Component
from pulsar_operator.render.blueprint import Blueprint, digest, disks_of
from pulsar_operator.render.files import config_map, copier_config_map
from pulsar_operator.render.pod import pod_template
from pulsar_operator.render.script_pod import DEFAULT_CONTAINER, start_command


@dataclass(frozen=True)
class Workload:
    files: Object
    controller: Object


def _claim_template(name: str, volume: Volume) -> Object:
    spec: Object = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": volume.size}}}
    if volume.storage_class_name:
        spec["storageClassName"] = volume.storage_class_name
    return {"metadata": {"name": name}, "spec": spec}


def workload(cluster: Blueprint, component: Component) -> Workload:
    files, name = config_map(cluster, component), cluster.names.of(component)
    template, selector = pod_template(cluster, component, files["metadata"]["name"]), cluster.names.selector(component)
    spec: Object = {
        "replicas": cluster.replicas(component),
        "selector": {"matchLabels": selector},
        "template": template,
    }
    if disks := disks_of(cluster.spec, component):
        spec |= {
            "serviceName": name,
            "podManagementPolicy": "Parallel",
            "updateStrategy": {"type": "OnDelete"},
            "persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Retain", "whenScaled": "Retain"},
            "volumeClaimTemplates": [_claim_template(disk, volume) for disk, volume in disks.items()],
        }
        return Workload(files, cluster.child("StatefulSet", name, component, spec=spec))
    spec["revisionHistoryLimit"] = 0
    if component is Component.BROKER:
        # One Deployment for each revision, so that the operator decides when an old broker goes.
        revision = digest(template)
        selector[REVISION_LABEL] = template["metadata"]["labels"][REVISION_LABEL] = revision
        name = f"{name}-{revision}"
    one_more = {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}
    spec["strategy"] = {"type": "Recreate"} if component is Component.AUTO_RECOVERY else one_more
    return Workload(files, cluster.child("Deployment", name, component, spec=spec))


def lone_pod(cluster: Blueprint, component: str, files: Object, template: Object) -> Workload:
    spec = {
        "replicas": 1,
        "selector": {"matchLabels": cluster.names.selector(component)},
        "template": template,
        "revisionHistoryLimit": 0,
        "strategy": {"type": "Recreate"},
    }
    return Workload(files, cluster.child("Deployment", cluster.names.of(component), component, spec=spec))


def copier(cluster: Blueprint, bookie_id: str) -> Workload:
    files = copier_config_map(cluster)
    template = pod_template(cluster, Component.AUTO_RECOVERY, files["metadata"]["name"])
    template["metadata"]["labels"][COMPONENT_LABEL] = COPIER
    template["metadata"]["annotations"][DEFAULT_CONTAINER] = COPIER
    main, *sidecars = template["spec"]["containers"]
    main = {key: value for key, value in main.items() if not key.endswith("Probe") and key != "ports"} | {
        "name": COPIER,
        "command": start_command(COPIER),
        "env": [*main["env"], {"name": "BOOKIE_TO_EMPTY", "value": bookie_id}],
    }
    template["spec"]["containers"] = [main, *sidecars]
    return lone_pod(cluster, COPIER, files, template)


def disruption_budget(cluster: Blueprint, component: Component, closed_because: str | None = None) -> Object:
    spec = {
        "maxUnavailable": 0 if closed_because else 1,
        "selector": {"matchLabels": cluster.names.selector(component)},
        "unhealthyPodEvictionPolicy": "AlwaysAllow",
    }
    budget = cluster.child("PodDisruptionBudget", cluster.names.of(component), component, spec=spec)
    if closed_because:
        budget["metadata"]["annotations"] = {NO_EVICTION_ANNOTATION: closed_because}
    return budget
