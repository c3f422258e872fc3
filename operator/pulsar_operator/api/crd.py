"""Turns the models into a CustomResourceDefinition with a structural schema."""

from pydantic import BaseModel

from pulsar_operator.api.cluster import ClusterSpec
from pulsar_operator.api.fields import Object, rule, validations
from pulsar_operator.api.names import GROUP, VERSION
from pulsar_operator.api.status import ClusterStatus

MAX_NAME_LENGTH = 40


def _structural(node: Object, definitions: Object) -> Object:
    node = dict(node)
    if options := node.pop("anyOf", None):
        (only,) = (option for option in options if option != {"type": "null"})
        node = only | node
    if reference := node.pop("$ref", None):
        node = definitions[reference.rpartition("/")[2]] | node
    node.pop("title", None)
    if node.get("default", True) is None:
        del node["default"]
    if "properties" in node:
        node["properties"] = {name: _structural(child, definitions) for name, child in node["properties"].items()}
        if "default" in node:
            # The API server fills in the nested defaults by itself.
            node["default"] = {}
    if "items" in node:
        node["items"] = _structural(node["items"], definitions)
    if isinstance(node.get("additionalProperties"), bool) and node.pop("additionalProperties"):
        node["x-kubernetes-preserve-unknown-fields"] = True
    return node


def schema_of(model: type[BaseModel]) -> Object:
    schema = model.model_json_schema(by_alias=True)
    return _structural(schema, schema.pop("$defs"))


def _fixed(path: str, value: str) -> Object:
    # Until the resource has taken up stored data it may change, so that an edit can cure a mismatch on adoption.
    return rule(
        f"!has(oldSelf.status.instanceId) || ({value.format('self')}) == ({value.format('oldSelf')})",
        "this is fixed at creation, because the stored data depends on it: restore the earlier value",
        path,
    )


def _column(name: str, path: str, kind: str = "string", priority: int = 0) -> Object:
    return {"name": name, "type": kind, "jsonPath": path} | ({"priority": priority} if priority else {})


def cluster_definition() -> Object:
    cluster_name = "has({0}.spec.clusterName) ? {0}.spec.clusterName : {0}.metadata.name"
    rules = validations(
        rule(
            f"self.metadata.name.matches('^[a-z]([-a-z0-9]{{0,{MAX_NAME_LENGTH - 2}}}[a-z0-9])?$')",
            f"metadata.name goes into host names: use at most {MAX_NAME_LENGTH} lower-case letters, digits and -, "
            "starting with a letter",
        ),
        rule(
            f"({cluster_name.format('self')}) != 'global'",
            "Pulsar reserves the name global: set spec.clusterName to another",
            ".spec.clusterName",
        ),
        _fixed(".spec.clusterName", cluster_name),
        _fixed(".spec.zookeeper.log", "has({0}.spec.zookeeper.log)"),
        _fixed(".spec.bookies.journal.count", "{0}.spec.bookies.journal.count"),
        _fixed(".spec.bookies.ledgers.count", "{0}.spec.bookies.ledgers.count"),
    )
    # With no status at all, Flux and Helm would take a new resource for healthy.
    properties = {"spec": schema_of(ClusterSpec), "status": schema_of(ClusterStatus) | {"default": {}}}
    root = {
        "type": "object",
        "description": "An Apache Pulsar cluster.",
        "required": ["spec"],
        "properties": properties,
    }
    version = {
        "name": VERSION,
        "served": True,
        "storage": True,
        "subresources": {
            "status": {},
            "scale": {
                "specReplicasPath": ".spec.brokers.replicas",
                "statusReplicasPath": ".status.brokers.replicas",
                "labelSelectorPath": ".status.brokers.selector",
            },
        },
        "additionalPrinterColumns": [
            _column("Ready", '.status.conditions[?(@.type=="Ready")].status'),
            _column("State", '.status.conditions[?(@.type=="Reconciling")].reason'),
            _column("Version", ".spec.version"),
            _column("ZooKeeper", ".status.zookeeper.ready"),
            _column("Bookies", ".status.bookies.ready"),
            _column("Brokers", ".status.brokers.ready"),
            _column("Age", ".metadata.creationTimestamp", "date"),
            _column("URL", ".status.serviceUrl", priority=1),
            _column("Message", '.status.conditions[?(@.type=="Reconciling")].message', priority=1),
        ],
        "schema": {"openAPIV3Schema": root | rules},
    }
    names = {"kind": "PulsarCluster", "plural": "pulsarclusters", "singular": "pulsarcluster", "categories": ["pulsar"]}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        # Removing the definition would remove every cluster's pods, so neither Helm nor a prune may do it.
        "metadata": {
            "name": f"pulsarclusters.{GROUP}",
            "annotations": {
                "helm.sh/resource-policy": "keep",
                "argocd.argoproj.io/sync-options": "Prune=false,Delete=false",
                "kustomize.toolkit.fluxcd.io/prune": "disabled",
            },
        },
        "spec": {"group": GROUP, "scope": "Namespaced", "names": names, "versions": [version]},
    }
