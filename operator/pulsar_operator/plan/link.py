"""What a pass tells the cluster's resources. A spec that is refused still says who may do what."""

from dataclasses import replace

from pulsar_operator.api.link import Link
from pulsar_operator.api.names import Component
from pulsar_operator.api.observation import Observation
from pulsar_operator.api.status import ClusterStatus
from pulsar_operator.plan.cluster import Plan


def link_for(seen: Observation, plan: Plan, status: ClusterStatus) -> Link:
    spec, names, ready = seen.resource["spec"], seen.names, status.condition("Ready")
    connection = seen.secret(names.admin_secret)
    brokers = seen.addresses(Component.BROKER, lambda pod: pod.ready) if "webServiceUrl" in connection else {}
    link = Link(
        key=(names.namespace, names.name),
        pulsar_name=plan.record.layout.cluster_name if plan.record else spec.get("clusterName", names.name),
        is_ready=bool(ready and ready.status == "True"),
        is_paused=seen.paused,
        delegations=frozenset(
            (each["namespace"], tenant) for each in spec.get("delegations", []) for tenant in each["tenants"]
        ),
        quorum=status.quorum,
        bookies=max(spec.get("bookies", {}).get("replicas", 0), len(plan.record.bookies) if plan.record else 0),
        peers=plan.peers,
        connection=connection,
        token_key=seen.secret(names.keys_secret).get("token.key") if "token" in connection else None,
        brokers=tuple(brokers.values()),
    )
    return replace(link, bundles=plan.cluster.namespace_bundles) if plan.cluster else link
