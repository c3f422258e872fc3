"""Producers that share one queue before the bookies, and the publish rates on them, with the interface of `Topics`."""

import math
from contextlib import nullcontext
from dataclasses import dataclass

from pulsar_operator.admin.broker import BrokerError
from pulsar_operator.api.guard import base_topic, is_topic, namespace_of
from pulsar_operator.api.stats import BookieSample, Intake, Requests

MB = 10**6
PUBLISH_BUFFER = 400 * MB


@dataclass
class Producer:
    wish: float
    size: int
    rate: float = 0


class FakeOverload:
    def __init__(self, pulsar):
        self.pulsar = pulsar
        self.producers = {}
        self.capacity, self.disk_seconds = 100 * MB, 0.002
        self.queued = self.stored = 0
        self.rates, self.global_rates = {}, {}
        self.refuses = lambda target: None
        """Gives the status with which a call fails."""
        self.not_compacting, self.recovery_holds = set(), 0
        self.calls = 0

    def __call__(self, connection):
        return nullcontext(self)

    def flood(self, count=8, namespace="shop/uploads", wish=80 * MB, size=5 * MB):
        names = [f"persistent://{namespace}/large-{n}" for n in range(count)]
        self.producers |= {name: Producer(wish, size) for name in names}
        return names

    def add_bystander(self, name="persistent://shop/uploads/orders"):
        self.producers[name] = Producer(5000, 100)

    def stop_flood(self):
        self.producers = {name: each for name, each in self.producers.items() if "large" not in name}

    def cap(self, topic):
        rate = self.rates.get(base_topic(topic)) or self.rates.get(namespace_of(topic))
        size = rate.size if rate else int(self.pulsar.brokers.settings.get("maxPublishRatePerTopicInBytes", 0))
        return size if size > 0 else math.inf

    @property
    def wait(self):
        return self.disk_seconds + self.queued / self.capacity

    def flow(self, seconds):
        wishes = {name: min(each.wish, self.cap(name)) for name, each in self.producers.items()}
        total = sum(wishes.values())
        taken = min(self.capacity, total + self.queued / seconds)
        self.queued = min(max(self.queued + (total - taken) * seconds, 0), PUBLISH_BUFFER)
        self.stored += taken * seconds
        for name, wish in wishes.items():
            self.producers[name].rate = taken * wish / total

    def bookie_sample(self, milliseconds):
        done = self.pulsar.kube.now.timestamp()
        adds = Requests(done, done * max(milliseconds, 1000 * self.disk_seconds), 0)
        return BookieSample(adds, Requests(0, 0, 0), False, written=self.stored / 2)

    async def topics(self, ip, shape):
        self.calls += 1
        total = sum(each.rate for each in self.producers.values()) or 1
        return {
            name: Intake(
                msg_throughput_in=each.rate,
                bytes_in_count=each.size,
                msg_in_count=1,
                pending_add_entries_count=round(self.queued * each.rate / total / each.size),
                producer_count=1,
            )
            for name, each in self.producers.items()
        }

    def _reach(self, target):
        if status := self.refuses(target):
            raise BrokerError(f"the broker answered {status}", status)

    async def publish_rate(self, ips, target, is_global=False):
        self._reach(target)
        return (self.global_rates if is_global else self.rates).get(target)

    async def set_publish_rate(self, ips, target, rate):
        self._reach(target)
        assert not (is_topic(target) and target != base_topic(target)), "a partition has no policy"
        self.rates = {name: each for name, each in (self.rates | {target: rate}).items() if each}
        self.pulsar.kube.note_write("broker", "PublishRate", target)


class FakeCanary:
    is_open = True

    def __init__(self, overload, connection, ip):
        self.overload = overload

    async def step(self):
        """The simulated clock moves in whole seconds."""
        await self.overload.pulsar.kube.sleep(self.overload.wait if self.overload.wait > 0.5 else 0)

    def close(self):
        pass


class FakeHold:
    def __init__(self, overload):
        self.overload, self.is_held = overload, False

    async def renew(self):
        self.overload.recovery_holds += not self.is_held
        self.is_held = True

    def release(self):
        self.overload.recovery_holds -= self.is_held
        self.is_held = False
