"""Tenants, namespaces, topics and users at the API server, with no Pulsar."""

import pytest

from lab.kubectl import CommandError, apply, get, kubectl, until

SALES = {"tenant": "shop", "namespace": "sales"}


def resource(kind, title="orders", /, **spec):
    header = {"apiVersion": "pulsar-operator.dev/v1alpha1", "kind": f"Pulsar{kind}", "metadata": {"name": title}}
    return header | {"spec": {"cluster": {"name": "absent"}} | spec}


@pytest.mark.parametrize(
    ("manifest", "message"),
    [
        (resource("Tenant", name="a/b"), "spec.name.*without a slash"),
        (resource("Namespace", tenant="shop\n"), "spec.tenant.*line break"),
        (resource("Namespace", tenant=".."), "spec.tenant.*start with a dot"),
        (resource("Topic", **SALES, name="persistent://shop/sales/orders"), "spec.name.*without persistent://"),
        (resource("Topic", "orders-partition-1", **SALES), "for partitions"),
        (resource("Topic", **SALES, retention={"time": "6M"}), r"spec.retention.time.*m \(minutes\)"),
        (resource("Topic", **SALES, retention={"time": 7}), "spec.retention.time.*7d"),
        (resource("Topic", **SALES, retention={"size": "10GB"}), "spec.retention.size.*GB is no unit"),
        (resource("Topic", **SALES, retention={}), "give time or size"),
        (resource("Topic", **SALES, subscriptions=[{"name": "a"}, {"name": "a"}]), "[Dd]uplicate"),
        (resource("User", permissions=[SALES | {"topic": "__change_events", "actions": ["produce"]}]), "topic.*__"),
        (resource("Cluster", cluster=None, version="4.0.7", peers=[{"name": "west"}]), "give cluster alone"),
    ],
)
def test_a_mistake_is_refused_at_apply_with_field_and_cure(manifest, message):
    manifest["spec"] = {key: value for key, value in manifest["spec"].items() if value is not None}
    with pytest.raises(CommandError, match=message):
        apply("default", manifest, "--dry-run=server")


def test_what_names_it_in_pulsar_is_fixed(namespace):
    apply(namespace, resource("Topic", **SALES))
    for change in ({"name": "other"}, {"tenant": "x"}, {"namespace": "x"}, {"cluster": {"name": "x"}}):
        with pytest.raises(CommandError, match="fixed at creation"):
            apply(namespace, resource("Topic", **SALES | change))
    apply(namespace, resource("Topic", **SALES, name="orders", retention={"time": "Unlimited", "size": -1}))


def test_a_cluster_that_is_absent_or_not_served_is_named_and_holds_up_no_deletion(namespace, start_operator):
    def reasons():
        found = (each["status"].get("conditions", [{}])[0] for each in get(namespace, "pulsartopics")["items"])
        return [each.get("reason") for each in found]

    held = resource("Topic", "a", **SALES, deletionPolicy="Delete")
    held["metadata"]["finalizers"] = ["pulsar-operator.dev/delete-in-pulsar"]
    apply(namespace, held)
    start_operator()
    apply(namespace, resource("Topic", "b", **SALES, cluster={"name": "far", "namespace": "elsewhere"}))
    until(lambda: reasons() == ["NoCluster", "InvalidSpec"], "both to be named", 60, 0.2)
    kubectl(namespace, "delete", "pulsartopics", "--all", "--timeout=30s")
