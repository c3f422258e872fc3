"""ZooKeeper's tree and the answers of a running Pulsar, in memory, with the interface of `Pulsar`."""

from pulsar_operator.admin.zookeeper import ZooKeeperError
from pulsar_operator.api import znodes
from pulsar_operator.api.actions import CreateNodes, SetNode, SetVoters
from pulsar_operator.api.observation import Metadata, Node, Verdict, ZooKeeperServer
from tests.unit.fake_brokers import FakeBrokers
from tests.unit.fake_overload import FakeCanary, FakeHold, FakeOverload
from tests.unit.fake_storage import FakeStorage


class FakePulsar:
    canary = FakeCanary

    def __init__(self, kube):
        self.kube = kube
        self.nodes = {}
        self.brokers = FakeBrokers(kube, self.nodes)
        self.topics = FakeOverload(self)
        self.bookie_milliseconds = 2
        self.initialisations = 0
        self.storage = FakeStorage(self)
        self.voters = 0
        self.voter_changes = []
        self.under_replicated = False
        self.enforces_policies = True
        self.publishes = True
        self.has_auditor = True
        self._zxid = 0

    def set(self, path, data=b""):
        version = self.nodes[path].version + 1 if path in self.nodes else 0
        self._zxid += 1
        self.nodes[path] = Node(data, version, self._zxid, self.kube.now)

    def children(self, parent):
        return {path.rpartition("/")[2]: node for path, node in self.nodes.items() if path.rpartition("/")[0] == parent}

    def _running_servers(self):
        servers = self.kube.all("Pod", "zookeeper")
        running = [pod for pod in servers if pod["status"].get("containerStatuses", [{}])[0].get("started")]
        return {int(pod["metadata"]["name"].rpartition("-")[2]): pod["status"]["podIP"] for pod in running}

    def quorum(self):
        voting = [ip for ordinal, ip in self._running_servers().items() if ordinal < self.voters]
        return voting if 2 * len(voting) > self.voters else []

    async def server_state(self, ip):
        quorum = self.quorum()
        is_serving = quorum and ip in self._running_servers().values()
        return ZooKeeperServer(ip == quorum[-1], len(quorum) - 1) if is_serving else None

    async def read_metadata(self, ip):
        instance_id = self.nodes.get(znodes.INSTANCE_ID)
        return Metadata(
            instance_id=instance_id and instance_id.data.decode(),
            clusters=frozenset(self.children(znodes.CLUSTERS)),
            cookies=frozenset(self.children(znodes.COOKIES)),
            writable={
                name: node.modified for name, node in self.children(znodes.WRITABLE).items() if name != "readonly"
            },
            read_only=frozenset(self.children(znodes.READ_ONLY)),
            under_replicated=self.under_replicated or bool(self.storage.marked),
            voters=self.voters,
            voters_version=len(self.voter_changes),
            has_auditor=self.has_auditor,
            nodes=dict(self.nodes),
        )

    def _is_refused(self, action):
        if isinstance(action, CreateNodes):
            return znodes.INSTANCE_ID in action.nodes.keys() & self.nodes.keys()
        if isinstance(action, SetVoters):
            return action.version != len(self.voter_changes)
        if isinstance(action, SetNode):
            return self.nodes[action.path].version != action.version
        return not {action.path, action.only_with or action.path} <= self.nodes.keys()

    async def write_metadata(self, ip, action):
        if self._is_refused(action):
            raise ZooKeeperError("rolled back")
        if isinstance(action, CreateNodes):
            self.initialisations += znodes.INSTANCE_ID in action.nodes
            for path in action.nodes.keys() - self.nodes.keys():
                self.set(path, action.nodes[path])
        elif isinstance(action, SetNode):
            if action.path == znodes.RECOVERY_DELAY and action.data in (b"0", self.nodes[action.path].data):
                self.storage.audit()
            self.set(action.path, action.data)
        elif isinstance(action, SetVoters):
            assert abs(len(action.servers) - self.voters) == 1
            self.voters = len(action.servers)
            self.voter_changes.append(self.voters)
            assert self.quorum(), "the new voters have no quorum"
        else:
            del self.nodes[action.path]
        self.kube.note_write("zookeeper", type(action).__name__, getattr(action, "path", ""))

    async def count_ledgers(self, ip, survey):
        survey.count(self.storage.ledgers)

    def _bookie_at(self, ip):
        return next((pod for pod in self.kube.all("Pod", "bookie") if pod["status"].get("podIP") == ip), None)

    async def disk_use(self, ip):
        pod = self._bookie_at(ip)
        return pod and self.storage.disk_use(pod["metadata"]["name"])

    def register(self, bookie_id, read_only=False):
        for parent in (znodes.WRITABLE, znodes.READ_ONLY):
            self.nodes.pop(f"{parent}/{bookie_id}", None)
        self.set(f"{znodes.READ_ONLY if read_only else znodes.WRITABLE}/{bookie_id}")

    async def set_read_only(self, ip, read_only):
        self.register(self._bookie_at(ip)["registered"], read_only)
        self.kube.note_write("bookie", "SetReadOnly", ip)

    async def can_publish(self, connection, ip=None):
        asked = (pod for pod in self.kube.all("Pod", "broker") if ip and pod["status"].get("podIP") == ip)
        is_mute = any("-Xmute" in str(pod["spec"]["containers"][0]["env"]) for pod in asked)
        return Verdict(self.publishes and not is_mute, "no answer")

    async def bookie_sample(self, ip):
        return self.topics.bookie_sample(self.bookie_milliseconds)

    async def is_compacting(self, ip):
        return ip not in self.topics.not_compacting

    async def set_compacting(self, ip, compacts):
        self.topics.not_compacting = self.topics.not_compacting - {ip} | (set() if compacts else {ip})
        self.kube.note_write("bookie", "SetCompacting", ip)

    def recovery_hold(self, ips):
        return FakeHold(self.topics)

    async def is_unreachable(self, ip, port):
        return Verdict(self.enforces_policies)
