"""Turns the models into CustomResourceDefinitions with structural schemas."""

from pydantic import BaseModel

from pulsar_operator.api.cluster import ClusterSpec
from pulsar_operator.api.declared import NAMESPACE, TENANT, TOPIC, USER
from pulsar_operator.api.declared_status import DeclaredStatus, NamespaceStatus, TopicStatus, UserStatus
from pulsar_operator.api.fields import Object, rule, validations
from pulsar_operator.api.messaging import NamespaceSpec, TenantSpec, TopicSpec
from pulsar_operator.api.names import GROUP, VERSION
from pulsar_operator.api.status import ClusterStatus
from pulsar_operator.api.user import UserSpec

MAX_NAME_LENGTH = 40
_CONDITION = '.status.conditions[?(@.type=="{}")].{}'
# CEL reserves the word namespace.
_PARENTS = {"tenant": "tenant", "namespace": "__namespace__"}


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


def _schema(description: str, spec: type[BaseModel], status: type[BaseModel]) -> Object:
    # With no status at all, Flux and Helm would take a new resource for healthy.
    properties = {"spec": schema_of(spec), "status": schema_of(status) | {"default": {}}}
    return {"type": "object", "description": description, "required": ["spec"], "properties": properties}


def _definition(kind: str, schema: Object, columns: list[Object], **subresources: Object) -> Object:
    version = {
        "name": VERSION,
        "served": True,
        "storage": True,
        "subresources": {"status": {}, **subresources},
        "additionalPrinterColumns": [
            _column("Ready", _CONDITION.format("Ready", "status")),
            _column("State", _CONDITION.format("Reconciling", "reason")),
            *columns,
            _column("Age", ".metadata.creationTimestamp", "date"),
            _column("Message", _CONDITION.format("Reconciling", "message"), priority=1),
        ],
        "schema": {"openAPIV3Schema": schema},
    }
    names = {"kind": kind, "plural": f"{kind.lower()}s", "singular": kind.lower(), "categories": ["pulsar"]}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        # Removing the definition would remove every resource, so neither Helm nor a prune may do it.
        "metadata": {
            "name": f"{names['plural']}.{GROUP}",
            "annotations": {
                "helm.sh/resource-policy": "keep",
                "argocd.argoproj.io/sync-options": "Prune=false,Delete=false",
                "kustomize.toolkit.fluxcd.io/prune": "disabled",
            },
        },
        "spec": {"group": GROUP, "scope": "Namespaced", "names": names, "versions": [version]},
    }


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
    scale = {
        "specReplicasPath": ".spec.brokers.replicas",
        "statusReplicasPath": ".status.brokers.replicas",
        "labelSelectorPath": ".status.brokers.selector",
    }
    columns = [
        _column("Version", ".spec.version"),
        _column("ZooKeeper", ".status.zookeeper.ready"),
        _column("Bookies", ".status.bookies.ready"),
        _column("Brokers", ".status.brokers.ready"),
        _column("URL", ".status.serviceUrl", priority=1),
    ]
    schema = _schema("An Apache Pulsar cluster.", ClusterSpec, ClusterStatus) | rules
    return _definition("PulsarCluster", schema, columns, scale=scale)


def _identity(path: str, value: str) -> Object:
    cure = "this is fixed at creation, because Pulsar renames nothing: restore it, or create another resource"
    return rule(f"({value.format('self')}) == ({value.format('oldSelf')})", cure, path)


def _declared_definition(kind: str, schema: Object, *columns: Object) -> Object:
    fields, name = schema["properties"]["spec"]["properties"], "secretName" if kind == USER else "name"
    rules = [
        _identity(".spec.cluster", "{0}.spec.cluster"),
        _identity(f".spec.{name}", f"has({{0}}.spec.{name}) ? {{0}}.spec.{name} : {{0}}.metadata.name"),
        *(_identity(f".spec.{each}", f"{{0}}.spec.{cel}") for each, cel in _PARENTS.items() if each in fields),
    ]
    if kind == TOPIC:
        is_partition = "self.metadata.name.matches('-partition-[0-9]+$')"
        rules.append(rule(f"has(self.spec.name) || !{is_partition}", "Pulsar keeps names that end so for partitions"))
    shown = [_column("Cluster", ".spec.cluster.name"), *columns]
    return _definition(kind, schema | validations(*rules), shown)


def definitions() -> list[Object]:
    name = _column("In Pulsar", ".status.name")
    return [
        cluster_definition(),
        _declared_definition(TENANT, _schema("A tenant.", TenantSpec, DeclaredStatus), name),
        _declared_definition(NAMESPACE, _schema("A namespace of a tenant.", NamespaceSpec, NamespaceStatus), name),
        _declared_definition(
            TOPIC,
            _schema("A persistent topic, with its subscriptions.", TopicSpec, TopicStatus),
            name,
            _column("Partitions", ".status.partitions", "integer"),
            _column("Dead letters", _CONDITION.format("DeadLetters", "status")),
        ),
        _declared_definition(
            USER,
            _schema("An application's rights, and a Secret with its token.", UserSpec, UserStatus),
            _column("Secret", ".status.secretName"),
            _column("Expires", ".status.tokenExpires"),
        ),
    ]
