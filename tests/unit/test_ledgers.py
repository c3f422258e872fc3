from datetime import UTC, datetime
from itertools import combinations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pulsar_operator.admin.ledgers import read_ledger
from pulsar_operator.api.ledgers import Ledger, Survey

BOOKIES = "abcde"
WRITTEN = (
    b"BookieMetadataFormatVersion\t3\n\xaf\x01\x08\x02\x10\x02\x18\xe4\xa0\x01 \x13(\x032*\n\x12shop-bookie-0-3181"
    b"\n\x12shop-bookie-1-3182\x10\x008\x03B\x00H\x02Z\x15\n\x0bapplication\x12\x06pulsarZ\x1b\n\tcomponent\x12\x0e"
    b"managed-ledgerZ9\n\x15pulsar/managed-ledger\x12 public/default/persistent/idle-5`\x00"
)


@given(st.data(), st.integers(1, 5), st.frozensets(st.sampled_from(BOOKIES)))
def test_a_ledger_is_at_risk_exactly_if_some_entrys_acknowledging_bookies_could_all_be_down(data, size, down):
    write = data.draw(st.integers(1, size))
    ack, ensemble = data.draw(st.integers(1, write)), data.draw(st.permutations(BOOKIES))[:size]
    survey = Survey(datetime.now(UTC), frozenset(), down)
    survey.count([Ledger(1, "topic", write, ack, [ensemble], None)])
    writers = ([ensemble[(entry + n) % size] for n in range(write)] for entry in range(size))
    losing = {
        bookie for each in writers for some in combinations(each, ack) if down.issuperset(some) for bookie in some
    }
    assert {bookie for bookie in BOOKIES if survey.of(bookie).at_risk.count} == losing


def test_a_ledger_that_bookkeeper_wrote_is_read():
    ledger = read_ledger("/ledgers/00/0001/L0002", WRITTEN)
    ensemble = ["shop-bookie-0-3181", "shop-bookie-1-3182"]
    assert ledger == Ledger(10002, "persistent://public/default/idle-5", 2, 2, [ensemble], 20580)


@pytest.mark.parametrize("length", [0, 20, 31, 60])
def test_a_ledger_that_is_not_understood_is_never_skipped(length):
    with pytest.raises(ValueError, match="/ledgers/00/0000/L0007"):
        read_ledger("/ledgers/00/0000/L0007", WRITTEN[:length])
