"""Reads a cluster from outside, without the operator. What does not answer in time is noted, and the rest goes on."""

import asyncio
import json
import math
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress

from yarl import URL

from pulsar_operator.admin import bookie, zookeeper
from pulsar_operator.admin.broker import LOOPBACK, BrokerError
from pulsar_operator.admin.topics import Topics
from pulsar_operator.api.errors import Refusal
from pulsar_operator.api.names import HTTP_PORT, ZOOKEEPER_PORT, Component
from pulsar_operator.api.observation import Observation, secret_data
from pulsar_operator.api.pods import Pod
from pulsar_operator.api.stats import Topic
from pulsar_operator.cli.kubectl import Kubectl
from pulsar_operator.cli.reach import MOST_PROCESSES, Reach, ReachError
from pulsar_operator.doctor.examination import Census, Examination
from pulsar_operator.doctor.findings import topics_to_look_at
from pulsar_operator.doctor.pods import crashed
from pulsar_operator.plan.storage_health import down_bookies
from pulsar_operator.pod.common import VOLUMES

GAP_SECONDS = 1
LOOKS = 3
DEVICES_CHECKED = 4
# A partition's parent is its disk. A network file system has only a number.
_DEVICES = f"""cd {VOLUMES}; for volume in *; do
  number=$(awk -v path={VOLUMES}/$volume '$5 == path {{print $3}}' /proc/self/mountinfo | tail -1)
  device=$(readlink -f /sys/dev/block/$number)
  [ -e $device/partition ] && device=$(dirname $device)
  echo $volume $(basename ${{device:-$number}})
done"""


class _Examiner:
    def __init__(self, kubectl: Kubectl, seen: Observation, seconds: float) -> None:
        self.exam, self._seen, self._reach = Examination(seen), seen, Reach(kubectl)
        rounds = math.ceil(len(seen.objects["Pod"]) / MOST_PROCESSES)
        self._seconds = seconds * max(rounds, 1)
        self._deadline = asyncio.get_running_loop().time() + self._seconds

    @asynccontextmanager
    async def _reading(self, what: str, grace: float = 0) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout_at(self._deadline + grace):
                yield
        except TimeoutError:
            self.exam.unread.append(f"{what}: no answer within {self._seconds:g} s")
        except (ReachError, BrokerError, zookeeper.ZooKeeperError, ValueError) as error:
            self.exam.unread.append(f"{what}: {error}")

    def _seconds_left(self) -> float:
        """For work in a thread, which cannot be cancelled."""
        return self._deadline - asyncio.get_running_loop().time()

    def _running(self, component: Component) -> list[Pod]:
        return [pod for pod in self._seen.pods(component) if pod.running]

    async def _bookie(self, pod: Pod) -> None:
        async with self._reading(pod.name), self._reach.turns, self._reach.tunnel(pod.name, HTTP_PORT) as port:
            before = await bookie.sample(LOOPBACK, port)
            await asyncio.sleep(GAP_SECONDS)
            if not before or not (after := await bookie.sample(LOOPBACK, port)):
                raise ReachError("it does not report its metrics")
            self.exam.bookies[pod.name] = before, after

    async def _devices(self, pod: Pod) -> None:
        async with self._reading(f"the disks of {pod.name}"):
            lines = (await self._reach.output("exec", pod.name, "--", "sh", "-c", _DEVICES)).splitlines()
            self.exam.devices[pod.name] = dict(line.split() for line in lines)

    async def _last_words(self, pod: Pod) -> None:
        earlier = [] if "terminated" in pod.main_container.get("state", {}) else ["--previous"]
        async with self._reading(f"the log of {pod.name}"), self._reach.turns:
            self.exam.last_words[pod.name] = await self._reach.output("logs", pod.name, "--tail=400", *earlier)

    async def _ledgers(self, port: int) -> None:
        seen = self._seen
        async with self._reading("the ledgers"):
            seen.metadata = await zookeeper.read_metadata(LOOPBACK, port, self._seconds_left())
            down: frozenset[str] = frozenset()
            with suppress(Refusal):
                down = down_bookies(seen, record) if (record := seen.stored_record()) else down
            census = Census(seen.now, seen.metadata.registered, down)
            await zookeeper.count_ledgers(LOOPBACK, census, port, self._seconds_left())
            seen.survey = self.exam.census = census

    async def _zookeeper(self, pod: Pod) -> None:
        async with self._reading(pod.name, 0.1), self._reach.tunnel(pod.name, ZOOKEEPER_PORT) as port:
            if not (before := await zookeeper.server_state(LOOPBACK, port)):
                raise ReachError("it is not part of a quorum")
            self._seen.zookeeper[pod.name], began = before, time.monotonic()
            await asyncio.gather(asyncio.sleep(GAP_SECONDS), *([self._ledgers(port)] if before.is_leader else []))
            if after := await zookeeper.server_state(LOOPBACK, port):
                self.exam.zookeeper[pod.name] = before, after, time.monotonic() - began

    async def _connection(self) -> dict[str, bytes]:
        async with self._reading("the brokers"):
            return secret_data(
                json.loads(await self._reach.output("get", "secret", self._seen.names.admin_secret, "-ojson"))
            )
        return {}

    async def _look(self, api: Topics, ips: list[str], topic: str, several: bool) -> None:
        async with self._reading(topic, grace=GAP_SECONDS):
            for n in range(LOOKS if several else 1):
                await asyncio.sleep(n and 1.1 * GAP_SECONDS / (LOOKS - 1))
                self.exam.looks.setdefault(topic, []).append(await api.look(ips, topic, consumers=several))

    async def _look_at_topics(self, api: Topics, ips: dict[str, str]) -> None:
        def owner_first(topic: str) -> list[str]:
            return [
                ips[name] for name in sorted(self.exam.brokers, key=lambda name: topic not in self.exam.brokers[name])
            ]

        wanted = {
            topic: several for topic, several in topics_to_look_at(self.exam).items() if topic not in self.exam.looks
        }
        if self.exam.brokers:
            await asyncio.gather(
                *(self._look(api, owner_first(topic), topic, several) for topic, several in wanted.items())
            )

    async def _brokers(self, storage: asyncio.Future[list[None]]) -> None:
        pods = self._seen.addresses(Component.BROKER, lambda pod: pod.running)
        if not pods or not (connection := await self._connection()):
            return
        tunnels: dict[str, int] = {}
        web_port = URL(connection["webServiceUrl"].decode()).port or 0
        async with AsyncExitStack() as stack, Topics(connection, tunnels) as api:

            async def read(name: str, ip: str) -> None:
                async with self._reading(name):
                    tunnels[ip] = await stack.enter_async_context(self._reach.tunnel(name, web_port))
                    self.exam.brokers[name] = await api.topics(ip, Topic)

            await asyncio.gather(*map(read, pods, pods.values()))
            await self._look_at_topics(api, pods)
            # Which topics fill the disks is known only after the storage has answered.
            await storage
            await self._look_at_topics(api, pods)

    async def run(self, backlogs_only: bool) -> Examination:
        bookies = self._running(Component.BOOKIE)
        work = [*map(self._bookie, bookies)]
        if not backlogs_only:
            work += map(self._zookeeper, self._running(Component.ZOOKEEPER))
            work += [*map(self._devices, bookies[:DEVICES_CHECKED]), *map(self._last_words, crashed(self._seen))]
        storage = asyncio.gather(*work)
        await asyncio.gather(self._brokers(storage), storage)
        return self.exam


def examine(kubectl: Kubectl, seen: Observation, seconds: float, backlogs_only: bool = False) -> Examination:
    async def run() -> Examination:
        return await _Examiner(kubectl, seen, seconds).run(backlogs_only)

    return asyncio.run(run())
