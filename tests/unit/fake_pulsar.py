"""ZooKeeper's tree and the answers of a running Pulsar, in memory, with the interface of `Pulsar`."""

from pulsar_operator.api import znodes
from pulsar_operator.api.actions import CreateNodes, SetNode
from pulsar_operator.api.observation import Metadata, Node, Verdict, ZooKeeperServer
from pulsar_operator.api.stats import BookieSample, Requests
from tests.unit.fake_brokers import FakeBrokers


class FakePulsar:
    def __init__(self, kube):
        self.kube = kube
        self.nodes = {}
        self.brokers = FakeBrokers(kube, self.nodes)
        self.bookie_milliseconds = 2
        self.initialisations = 0
        self.named_by_ledgers = set()
        self.under_replicated = False
        self.enforces_policies = True
        self.publishes = True
        self.has_auditor = True
        self._zxid = 0

    def set(self, path, data=b""):
        version = self.nodes[path].version + 1 if path in self.nodes else 0
        self._zxid += 1
        self.nodes[path] = Node(data, version, self._zxid)

    def children(self, parent):
        return {path.rpartition("/")[2]: node for path, node in self.nodes.items() if path.rpartition("/")[0] == parent}

    def quorum(self):
        servers = self.kube.all("Pod", "zookeeper")
        running = [pod for pod in servers if pod["status"].get("containerStatuses", [{}])[0].get("started")]
        members = len(servers[0]["spec"]["containers"][0]["env"][1]["value"].split(",")) if servers else 0
        return [pod["status"]["podIP"] for pod in running] if 2 * len(running) > members else []

    async def server_state(self, ip):
        quorum = self.quorum()
        return ZooKeeperServer(ip == quorum[-1], len(quorum) - 1) if ip in quorum else None

    async def read_metadata(self, ip):
        instance_id = self.nodes.get(znodes.INSTANCE_ID)
        return Metadata(
            instance_id=instance_id and instance_id.data.decode(),
            clusters=frozenset(self.children(znodes.CLUSTERS)),
            cookies=frozenset(self.children(znodes.COOKIES)),
            writable={
                name: node.modified for name, node in self.children(znodes.WRITABLE).items() if name != "readonly"
            },
            under_replicated=self.under_replicated,
            has_auditor=self.has_auditor,
            nodes=dict(self.nodes),
        )

    async def write_metadata(self, ip, action):
        if isinstance(action, CreateNodes):
            self.initialisations += znodes.INSTANCE_ID in action.nodes
            for path, data in action.nodes.items():
                self.set(path, data)
        elif isinstance(action, SetNode):
            assert self.nodes[action.path].version == action.version
            self.set(action.path, action.data)
        else:
            del self.nodes[action.path]
        self.kube.note_write("zookeeper", type(action).__name__, getattr(action, "path", ""))

    async def names_any_ledger(self, ip, bookie_id):
        return bookie_id in self.named_by_ledgers

    async def can_publish(self, connection, ip=None):
        asked = (pod for pod in self.kube.all("Pod", "broker") if ip and pod["status"].get("podIP") == ip)
        is_mute = any("-Xmute" in str(pod["spec"]["containers"][0]["env"]) for pod in asked)
        return Verdict(self.publishes and not is_mute, "no answer")

    async def bookie_sample(self, ip):
        done = self.kube.now.timestamp()
        return BookieSample(Requests(done, done * self.bookie_milliseconds, 0), Requests(0, 0, 0), False)

    async def is_unreachable(self, ip, port):
        return Verdict(self.enforces_policies)
