"""One cluster of the default size, from bring-up through faults to its adoption."""

import json
import re

import pytest

from lab.flood import Flood
from lab.kubectl import (
    OPERATOR_NAMESPACE,
    CommandError,
    apply,
    create_namespace,
    delete_namespace,
    get,
    kubectl,
    operator_metrics,
    pulsar_image,
    until,
)
from lab.metrics import PASSES, WRITES, total
from pulsar_operator.api.observation import secret_data
from pulsar_operator.pki import keys, tokens
from tests.e2e.cluster import PATIENCE, Cluster
from tests.e2e.connections import admitted, established

MIB = 2**20
COMPONENTS = {"zookeeper": "zookeeper", "bookie": "bookies", "autorecovery": "autoRecovery", "broker": "brokers"}
AWKWARD_TEXT = "a=b: #c ${sys:user.dir} é\nbookiePort=1"


@pytest.fixture(scope="module")
def cluster(operator):
    """Every pod has an arbitrary user id and a sidecar that never exits, under the restricted security level."""
    create_namespace("e2e")
    restricted = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
    forever = ["bash", "-c", "trap exit TERM; sleep infinity & wait"]
    sidecar = {"name": "sidecar", "image": pulsar_image(), "command": forever, "securityContext": restricted}
    pod = {
        "podTemplate": {
            "spec": {
                "securityContext": {"runAsUser": 1000650000, "fsGroup": 1000650000},
                "shareProcessNamespace": True,
                "containers": [sidecar],
            }
        }
    }
    spec = {
        "maxMessageSize": "10Mi",
        "quorum": {"ensemble": 3, "write": 3, "ack": 2},
        "zookeeper": pod | {"log": {"size": "1Gi"}},
        "bookies": pod | {"ledgers": {"size": "5Gi", "count": 2}, "config": {"notInTheStockFile": AWKWARD_TEXT}},
        "autoRecovery": pod | {"config": {"lostBookieRecoveryDelay": 600}},
        "brokers": pod
        | {"config": {"bookkeeper_notInTheStockFile": AWKWARD_TEXT, "maxMessagePublishBufferSizeInMB": 36}},
    }
    made = Cluster("e2e", "orders", spec)
    made.apply()
    made.kubectl("wait", "--for=condition=Ready", "pulsarcluster/orders", f"--timeout={PATIENCE}s")
    yield made
    delete_namespace("e2e")


def test_once_ready_a_client_publishes_and_consumes_over_tls_with_a_token(cluster):
    assert cluster.connection["serviceUrl"].startswith("pulsar+ssl://")
    cluster.send("first", 100)
    cluster.assert_nothing_lost()
    cluster.await_settled()
    assert {tuple(restarts) for _, restarts in cluster.lives().values()} == {(0, 0)}


def test_without_the_right_token_or_name_nobody_gets_in(cluster):
    good = cluster.connection
    signing_key = keys.load(secret_data(get("e2e", "secret/orders-keys"))["token.key"])
    stranger = good | {"token": tokens.keep_or_issue(b"", "stranger", signing_key).decode()}
    forged = good | {"token": tokens.keep_or_issue(b"", "pulsar-operator-admin-1", keys.generate()).decode()}
    anonymous = {key: value for key, value in good.items() if key != "token"}
    for connection in (stranger, forged, anonymous):
        assert cluster.client.call("admin", connection, path="/admin/v2/tenants")[0] in (401, 403)
        with pytest.raises(CommandError, match=r"Auth\w+Error|ConnectError|Timeout"):
            cluster.client.call("send", connection, topic="first", count=1, timeout=3)
    assert cluster.client.call("admin", anonymous, path="/metrics/")[0] == 401

    ip = cluster.pods()[cluster.pod("broker")]["status"]["podIP"]
    by_address = good | {"webServiceUrl": f"https://{f'[{ip}]' if ':' in ip else ip}:8443"}
    with pytest.raises(CommandError, match="CERTIFICATE_VERIFY_FAILED"):
        cluster.client.call("admin", by_address, path="/admin/v2/tenants")
    assert cluster.admin("brokers/configuration/runtime")["tlsHostnameVerificationEnabled"] == "true"


@pytest.mark.parametrize("component", COMPONENTS)
def test_the_jvm_got_the_sizes_in_the_status(cluster, component):
    sizes = cluster.status[COMPONENTS[component]]["sizes"]
    flags = dict(re.findall(r"-XX:(\w+)=(\d+)", cluster.jcmd(component, "VM.flags")))
    # The collector rounds the heap up to whole regions.
    assert 0 <= int(flags["MaxHeapSize"]) // MIB - int(sizes["heap"].removesuffix("Mi")) < 4
    assert f"{int(flags['MaxDirectMemorySize']) // MIB}Mi" == sizes["directMemory"]
    assert flags["ActiveProcessorCount"] == sizes["cores"]
    with pytest.raises(CommandError, match="Read-only file system"):
        cluster.exec(cluster.pod(component), "touch", "/pulsar/conf/x")


def test_the_processes_got_their_settings(cluster):
    status, bookie = cluster.status, cluster.pod("bookie")
    conf = json.loads(cluster.exec(bookie, "curl", "-s", "localhost:8000/api/v1/config/server_config"))
    assert f"{conf['dbStorage_writeCacheMaxSizeMb']}Mi" == status["bookies"]["sizes"]["writeCache"]
    assert (conf["nettyMaxFrameSizeBytes"], conf["bookiePort"]) == (str(10 * MIB + 10240), cluster.bookie_ids[0][-4:])
    assert conf["notInTheStockFile"] == AWKWARD_TEXT.replace("${", "$${"), "this endpoint shows it before unescaping"
    rocksdb = cluster.exec(bookie, "bash", "-c", "cat /volumes/ledgers-1/*/current/locations/LOG")
    assert f"capacity : {int(status['bookies']['sizes']['blockCache'].removesuffix('Mi')) * MIB}" in rocksdb

    conf = cluster.admin("brokers/configuration/runtime")
    assert f"{conf['maxMessagePublishBufferSizeInMB']}Mi" == status["brokers"]["sizes"]["publishBuffer"] == "36Mi"
    assert f"setting notInTheStockFile={AWKWARD_TEXT}" in cluster.kubectl("logs", cluster.pod("broker"))

    properties = cluster.jcmd("zookeeper", "VM.system_properties").split()
    for switch in ("admin.restore.enabled", "admin.enableServer", "db.autocreate", "snapshot.trust.empty"):
        assert f"zookeeper.{switch}=false" in properties
    assert list(cluster.znodes("/ledgers/underreplication/lostBookieRecoveryDelay").values()) == ["600"]


def test_every_ledger_spans_zones_from_the_first_one(cluster):
    for n in range(12):
        cluster.call("send", topic=f"spread-{n}", count=1)
    zones = cluster.zones()
    assert len(set(zones.values())) == 3
    assert len(cluster.ledgers()) > 12
    cluster.assert_copies_span_zones()
    racks = json.loads(cluster.znodes("/bookies")["/bookies"])["default"]
    assert {id_: entry["rack"] for id_, entry in racks.items()} == {id_: f"/{zone}" for id_, zone in zones.items()}
    for broker in cluster.pods("broker"):
        placed = re.findall(r"Adding a new node: /([^/]+)/(\S+)", cluster.kubectl("logs", broker))
        assert {id_: zone for zone, id_ in placed} == zones


def test_the_metadata_is_what_apaches_own_tool_writes(cluster):
    broker, urls = cluster.pod("broker"), cluster.connection
    store = f"zk:{cluster.exec(broker, 'printenv', 'ZOOKEEPER_SERVERS').strip()}/reference"
    cluster.exec(
        broker,
        *(
            "env",
            "PULSAR_MEM=-Xmx128m",
            "PULSAR_EXTRA_OPTS=-Djava.net.preferIPv4Stack=false",
            "bin/pulsar",
            "initialize-cluster-metadata",
            "--cluster=orders",
        ),
        *(
            f"--metadata-store={store}",
            f"--configuration-metadata-store={store}",
            "--initial-num-stream-storage-containers=0",
        ),
        *(f"--web-service-url={urls['webServiceUrl']}", f"--web-service-url-tls={urls['webServiceUrl']}"),
        f"--broker-service-url-tls={urls['serviceUrl']}",
    )
    ours = cluster.znodes()
    theirs = {path.removeprefix("/reference"): text for path, text in ours.items() if path.startswith("/reference/")}
    # Under /pulsar is the package store of Pulsar Functions, which makes it when it is missing.
    assert {path for path in theirs if not path.startswith("/pulsar")} <= ours.keys()
    documents = [path for path, text in theirs.items() if path.startswith("/admin") and text]
    assert len(documents) == 7
    for path in documents:
        assert json.loads(ours[path]).items() <= json.loads(theirs[path]).items(), path
    assert cluster.admin("namespaces/public/default") | json.loads(theirs["/admin/policies/public/default"]) == (
        cluster.admin("namespaces/public/default")
    )


def test_the_policies_admit_what_a_working_cluster_uses_and_nothing_else(cluster):
    storage = {("zookeeper", "zookeeper", port) for port in (2181, 2888, 3888)} | {
        *((client, "zookeeper", 2181) for client in ("bookie", "broker", "autorecovery", "operator")),
        *((client, "bookie", "data") for client in ("broker", "autorecovery")),
        ("operator", "bookie", 8000),
    }
    sources = ("zookeeper", "bookie", "autorecovery", "broker", "operator", "client")
    assert admitted(cluster) == storage | {(source, "broker", port) for source in sources for port in (6651, 8443)}
    # The others are brief: they are used in elections, by the tests that empty a disk, and by the operator's passes.
    brief = {("zookeeper", "zookeeper", 2181), ("autorecovery", "bookie", "data"), ("operator", "zookeeper", 2181)}
    brief |= {("operator", "bookie", 8000), ("zookeeper", "zookeeper", 3888)}
    assert storage - brief <= established(cluster) <= storage


def test_storage_isolated_tells_whether_connections_really_are_refused(cluster):
    cluster.await_reason("StorageIsolated", "Enforced")
    policy = {"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": {"name": "open"}}
    apply("e2e", policy | {"spec": {"podSelector": {}, "ingress": [{}]}})
    cluster.await_reason("StorageIsolated", "NotEnforced")
    cluster.kubectl("delete", "networkpolicy/open")
    cluster.await_reason("StorageIsolated", "Enforced")


def test_passes_over_the_settled_cluster_write_nothing(cluster):
    def pass_again(n):
        passes = total(operator_metrics(), PASSES)
        cluster.kubectl("label", "pulsarcluster/orders", f"round={n}", "--overwrite")
        until(lambda: total(operator_metrics(), PASSES) > passes, "another pass", pause=0.3)

    pass_again(0)
    before, racks = (
        total(operator_metrics(), WRITES),
        cluster.exec("orders-zookeeper-0", "python3", "-c", RACKS_VERSION),
    )
    for n in range(1, 4):
        pass_again(n)
    assert (total(operator_metrics(), WRITES), cluster.exec("orders-zookeeper-0", "python3", "-c", RACKS_VERSION)) == (
        before,
        racks,
    )


RACKS_VERSION = (
    "from kazoo.client import KazooClient as K; k = K('localhost'); k.start(); print(k.get('/bookies')[1].version)"
)


def test_a_flood_of_the_largest_messages_restarts_nothing(cluster):
    before = cluster.lives()
    assert cluster.call("flood", topic="flood", producers=8, count=4, size=10 * MIB - 1024) == 32
    assert cluster.call("receive", topic="flood-0", count=4) == list(range(4))
    assert cluster.lives() == before


def test_the_guard_caps_a_flood_that_holds_up_a_light_client_and_the_doctor_names_it(cluster):
    flood = Flood(cluster.client, cluster.connection, "guarded", 2 * MIB, 2, small_topics=1, most_bytes=1 << 30)
    bookies, capped = list(cluster.pods("bookie")), {f"persistent://public/default/{name}" for name in flood.topics}

    def hold_up():
        try:
            for pod in bookies:
                cluster.exec(pod, "pkill", "-STOP", "java")
            until(lambda: capped <= set(cluster.guard.get("topics", ())), "the guard to step in", 20)
            until(lambda: cluster.admin("namespaces/public/default/publishRate"), "a cap that needs no bookie", 5)
        finally:
            for pod in bookies:
                cluster.exec(pod, "pkill", "-CONT", "java")
        assert "Overload" in [finding["name"] for finding in cluster.findings()]

    assert flood.run(20, (1, hold_up)).failed == 0
    cluster.apply({"guard": {"enabled": False}})
    until(lambda: not cluster.admin("namespaces/public/default/publishRate"), "the cap to be lifted")
    cluster.apply()
    flood.delete()


def test_a_hung_bookie_is_dropped_before_its_copies_fill_the_brokers_memory(cluster):
    before = cluster.lives()
    cluster.send("lagging", 1)
    (ledger,) = cluster.admin("persistent/public/default/lagging/internalStats?metadata=true")["ledgers"]
    hung = re.search(r"(orders-bookie-\d+)-\d+", ledger["metadata"])[1]
    cluster.exec(hung, "pkill", "-STOP", "java")
    try:
        cluster.call("send", topic="lagging", count=12, size=10 * MIB - 1024)
    finally:
        cluster.exec(hung, "pkill", "-CONT", "java")
    assert any("TooManyRequests" in cluster.kubectl("logs", broker) for broker in cluster.pods("broker"))
    assert cluster.call("receive", topic="lagging", count=12) == [0, *range(12)]
    cluster.await_settled()
    assert cluster.lives() == before


def test_a_broker_that_is_slow_to_turn_ready_takes_no_load_fails_no_lookup_and_a_revert_removes_it(cluster):
    def bundles_taken(namespace):
        cluster.admin(f"namespaces/{namespace}", method="PUT")
        assert cluster.call("flood", topic=f"{namespace}/topic", producers=16, count=1, size=0) == 16
        return next(bundles for id_, bundles in cluster.owners(namespace).items() if id_ not in earlier_ids)

    before, earlier_ids = cluster.lives(), cluster.admin("brokers")
    cluster.apply({"brokers": {"podTemplate": {"spec": {"readinessGates": [{"conditionType": "example.test/never"}]}}}})
    until(lambda: len(cluster.admin("brokers")) == 4, "the new broker to register", PATIENCE, pause=3)
    assert not bundles_taken("public/cordoned")
    cluster.kubectl("annotate", "pulsarcluster/orders", "pulsar-operator.dev/paused=true")
    cluster.await_reason("Reconciling", "Paused")
    assert bundles_taken("public/slow")
    cluster.kubectl("annotate", "pulsarcluster/orders", "pulsar-operator.dev/paused-")
    cluster.apply()
    cluster.await_settled()
    assert cluster.lives() == before


def test_lost_disks_come_back_under_a_new_id_and_from_the_majority(cluster):
    old = cluster.bookie_ids[1]
    assert old in str(cluster.ledgers())
    with cluster.under_load("lost-disk"):
        cluster.lose("orders-zookeeper-0", "log")
        cluster.lose("orders-bookie-1", "journal")
        until(lambda: cluster.events("BookieRetired"), "the old id to go, before the recovery delay ends", 300)
        cluster.await_settled()
    assert old not in str(cluster.znodes("/ledgers"))
    until(lambda: old not in cluster.exec("orders-bookie-1", "ls", "/volumes/ledgers"), "its data to be removed")
    assert cluster.bookie_ids[1][-4:] != old[-4:]


def test_deleting_and_applying_again_with_fewer_bookies_empties_the_last_and_finds_all_messages(cluster):
    connection, ids, instance = cluster.connection, cluster.bookie_ids, cluster.status["instanceId"]
    cluster.kubectl("delete", "pulsarcluster/orders")
    kubectl(OPERATOR_NAMESPACE, "delete", "pods", "--all", "--wait=false")
    cluster.apply({"bookies": {"replicas": 3}})
    cluster.await_settled()
    assert (cluster.bookie_ids, cluster.status["instanceId"]) == (ids[:3], instance)
    assert ids[3] not in str(cluster.znodes("/ledgers"))
    assert not [name for name in cluster.claims() if name.endswith("bookie-3")]
    cluster.assert_nothing_lost()
    assert cluster.client.call("admin", connection, path="/admin/v2/tenants")[0] == 200, "the earlier token and CA"
