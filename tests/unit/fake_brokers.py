"""Who owns which bundle, and the traffic on each, with the interface of `Brokers`."""

import json
import math
import re
import zlib
from collections import Counter
from contextlib import nullcontext
from dataclasses import dataclass, field

from pulsar_operator.admin.broker import BrokerError
from pulsar_operator.api import znodes
from pulsar_operator.api.names import Component, dashed
from pulsar_operator.api.pods import Pod
from pulsar_operator.api.stats import BrokerSample, Consumer, Subscription, SubscriptionDetails, Topic

REFRESH_SECONDS = 5


@dataclass
class Stream:
    """A topic with one subscription."""

    rate: float
    has_consumer: bool = True
    backlog: float = 0


@dataclass
class Bundle:
    span: range
    topics: dict[str, Stream] = field(default_factory=dict)
    owner: str | None = None

    @property
    def name(self):
        return f"public/default/0x{self.span.start:08x}_0x{self.span.stop:08x}"


class FakeBrokers:
    def __init__(self, kube, nodes):
        self.kube, self.nodes = kube, nodes
        self.bundles = []
        self.ceiling = math.inf
        """Messages a second that one broker can dispatch."""
        self.silent, self.unmovable = set(), set()
        self.misses = Counter()
        """How many of the next readings each broker fails."""
        self.moves, self.failed_moves, self.splits = [], [], []
        self.settings_at_moves = []
        self.stopped_loaded = []
        self.transfers = None
        self._lives = {}

    def __call__(self, connection, cluster_name, transfers):
        self.transfers = transfers
        return nullcontext(self)

    def load(self, bundles=12, topics=1, rate=10):
        width = 0xFFFFFFFF // bundles
        self.bundles = [Bundle(range(n * width, (n + 1) * width)) for n in range(bundles)]
        for name in (f"persistent://public/default/topic-{n}" for n in range(100 * bundles * topics)):
            bundle = self.bundles[min(zlib.crc32(name.encode()) // width, bundles - 1)]
            if len(bundle.topics) < topics:
                bundle.topics[name] = Stream(rate)
        self.scatter()

    @property
    def streams(self):
        return [stream for bundle in self.bundles for stream in bundle.topics.values()]

    def _running(self):
        return [pod for pod in map(Pod, self.kube.all("Pod", Component.BROKER)) if pod.ready]

    def _owned(self, broker):
        return [bundle for bundle in self.bundles if bundle.owner == broker]

    def spread(self):
        return sorted(len(self._owned(pod.name)) for pod in self._running())

    def document(self, path):
        return json.loads(self.nodes[path].data) if path in self.nodes else {}

    @property
    def settings(self):
        return self.document(znodes.DYNAMIC_SETTINGS)

    @property
    def policies(self):
        return self.document(znodes.isolation_policies("orders"))

    def cordoned(self):
        patterns = [pattern for policy in self.policies.values() for pattern in policy["primary"]]
        pods = (pod for pod in map(Pod, self.kube.all("Pod", Component.BROKER)) if pod.ip)
        return {pod.name for pod in pods if any(re.fullmatch(each, f"{dashed(pod.ip)}.shop.pod") for each in patterns)}

    def scatter(self):
        """Pulsar gives the bundles of a broker that has stopped to any that is not reserved."""
        if not self.bundles:
            return
        before, self._lives = self._lives, {pod.name: pod.restarts for pod in self._running()}
        stopped = {name for name, life in before.items() if self._lives.get(name) != life}
        self.stopped_loaded += sorted(filter(self._owned, stopped))
        takers = sorted(self._lives.keys() - stopped - self.cordoned())
        for bundle in (bundle for bundle in self.bundles if bundle.owner in (None, *stopped)):
            bundle.owner = min(takers, key=lambda name: len(self._owned(name)), default=None)

    def _dispatch(self, broker):
        """Each stream with its rate out. A backlog is worked off within a refresh, if the ceiling allows."""
        streams = [stream for bundle in self._owned(broker) for stream in bundle.topics.values()]
        wishes = [(stream.rate + stream.backlog / REFRESH_SECONDS) * stream.has_consumer for stream in streams]
        part = min(self.ceiling / (sum(wishes) or 1), 1)
        return [(stream, wish * part) for stream, wish in zip(streams, wishes, strict=True)]

    def flow(self, seconds):
        for broker in self._lives:
            for stream, rate_out in self._dispatch(broker):
                stream.backlog = max(stream.backlog + (stream.rate - rate_out) * seconds, 0)

    def _answering(self, ip):
        name = next((pod.name for pod in self._running() if pod.ip == ip), None)
        if not name or name in self.silent:
            raise BrokerError("no answer")
        return name

    async def sample(self, ip):
        name = self._answering(ip)
        if self.misses[name]:
            self.misses[name] -= 1
            raise BrokerError("no answer")
        rates_out = {id(stream): rate_out for stream, rate_out in self._dispatch(name)}

        def topic(stream):
            out, consumers = rates_out[id(stream)], [Consumer(available_permits=1000)] * stream.has_consumer
            subscription = Subscription(msg_backlog=round(stream.backlog), msg_rate_out=out, consumers=consumers)
            return Topic(
                msg_rate_in=stream.rate,
                msg_throughput_in=100 * stream.rate,
                msg_rate_out=out,
                msg_throughput_out=100 * out,
                subscriptions={"billing": subscription},
                backlog_size=round(100 * stream.backlog),
            )

        topics = {
            bundle.name: {key: topic(stream) for key, stream in bundle.topics.items()} for bundle in self._owned(name)
        }
        refresh = int(self.kube.now.timestamp()) // REFRESH_SECONDS
        return BrokerSample(frozenset(topics), topics, refresh, cpu=0.05, direct_memory=0.1, uptime=1000)

    async def details(self, ip, topic):
        stream = next(bundle.topics[topic] for bundle in self.bundles if topic in bundle.topics)
        zeros = dict.fromkeys(SubscriptionDetails.__struct_fields__, 0)
        return {"billing": SubscriptionDetails(**zeros | {"msg_backlog": round(stream.backlog)})}

    def _named(self, name):
        return next(bundle for bundle in self.bundles if bundle.name == name)

    async def move(self, move, ips):
        if self.unmovable & {move.source, move.destination}:
            self.failed_moves.append(move)
            return False
        self._named(move.bundle).owner = move.destination
        self.moves.append(move)
        self.settings_at_moves.append(self.settings)
        return True

    async def split(self, split, ip):
        whole = self._named(split.bundle)
        self.bundles.remove(whole)
        for span in (range(whole.span.start, split.position), range(split.position, whole.span.stop)):
            topics = {name: stream for name, stream in whole.topics.items() if zlib.crc32(name.encode()) in span}
            self.bundles.append(Bundle(span, topics, whole.owner))
        self.splits.append(split)
        return True
