from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from pulsar_operator.api.autoscale import Autoscale
from pulsar_operator.api.load import History
from pulsar_operator.api.stats import BrokerSample, Topic
from pulsar_operator.scaling.decision import Fleet, decide
from pulsar_operator.scaling.reading import Reader

PUBLISHING = Topic(msg_rate_in=10, msg_throughput_in=5e7, msg_rate_out=0, msg_throughput_out=0, subscriptions={})
BUNDLES = {
    f"shop/orders/0x{n}0000000_0x{n + 1}0000000": {f"persistent://shop/orders/{n}": PUBLISHING} for n in range(8)
}


@pytest.mark.parametrize(
    ("shares", "slow_bookies", "count"),
    [
        ((0.95, 0.95, 0.95), {}, 2),
        ((0.3, 0.95, 0.95), {}, 1),
        ((0.95, None, 0.95), {}, 1),
        ((0.95, 0.95, 0.95), {"bookie-0": "finishes no write"}, 1),
        ((0.95, 0.95, 0.95), None, 1),
    ],
    ids=["lasting", "brief", "with a gap", "slow bookies", "bookies not asked"],
)
def test_full_direct_memory_adds_a_broker_only_if_it_lasts_and_the_bookies_are_well(shares, slow_bookies, count):
    now, load = datetime(2030, 1, 1, tzinfo=UTC), None
    for refresh, share in enumerate(shares):
        now += timedelta(seconds=5)
        sample = BrokerSample(frozenset(BUNDLES), BUNDLES, refresh, cpu=0.2, direct_memory=share, uptime=1000)
        load = Reader(now, 30, 5, {}).read({"broker": sample}, load)
    load = replace(load, slow_bookies=slow_bookies)
    assert decide(Autoscale(min=1, max=4), Fleet(1, frozenset(["broker"])), load, History(), now).count == count
