"""Times, sizes and places as people write them."""

from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from pulsar_operator.admin.cursors import partition_paths
from pulsar_operator.api.policies import Retention
from pulsar_operator.api.replay import EARLIEST, Position, Target, read_target
from pulsar_operator.pki import keys, tokens

NOW = datetime(2030, 1, 31, 22, tzinfo=UTC)


@pytest.mark.parametrize(
    ("fields", "minutes", "mebibytes"),
    [
        ({"time": "36h"}, 2160, -1),
        ({"time": " 1W 2d\n", "size": "Unlimited"}, 9 * 1440, -1),
        ({"time": "1.5d", "size": "10Gi"}, 2160, 10240),
        ({"time": -1, "size": "1G"}, -1, 954),
        ({"time": 0}, 0, 0),
        ({"size": "0"}, 0, 0),
    ],
)
def test_retention(fields, minutes, mebibytes):
    retention = Retention(**fields)
    assert (retention.minutes, retention.mebibytes) == (minutes, mebibytes)


@given(st.integers(1, 9_999_999), st.integers(1 << 20, 1 << 50))
def test_rounding_never_keeps_less(seconds, size):
    retention = Retention(time=f"{seconds}s", size=size)
    assert 0 <= retention.minutes * 60 - seconds < 60
    assert 0 <= (retention.mebibytes << 20) - size < 1 << 20


@pytest.mark.parametrize("fields", [{"time": "7d", "size": 0}, {"time": 0, "size": "unlimited"}, {"time": "9999999w"}])
def test_a_retention_that_may_not_be_meant_is_refused(fields):
    with pytest.raises(ValidationError, match="unlimited"):
        Retention(**fields)


@pytest.mark.parametrize(
    ("text", "target"),
    [
        *((text, Target(NOW - timedelta(hours=2))) for text in ("2h", "-2H\n", "2h ago", "2030-01-31 21:00+01:00")),
        (" Earliest", Target(EARLIEST)),
        *((text, Target(Position(12, 3))) for text in ("12:3", "12:3:-1", "(12,3,-1,-1)")),
        ("12:3:1:7", Target(Position(12, 3), 1)),
    ],
)
def test_a_replays_target(text, target):
    assert read_target(text, NOW) == target


@pytest.mark.parametrize(
    ("text", "cure"), [("2030-01-31T12:00", "zone"), ("2031-01-01T00:00Z", "future"), ("2M", "an age"), ("", "an age")]
)
def test_a_target_that_could_skip_messages_by_mistake_is_refused(text, cure):
    with pytest.raises(ValueError, match=cure):
        read_target(text, NOW)


def test_a_message_id_moves_only_its_own_partition():
    assert partition_paths("t", 3, read_target("5:0:2", NOW)) == ["t-partition-2"]
    with pytest.raises(ValueError, match="one of the 3 partitions"):
        partition_paths("t", 3, read_target("5:0", NOW))


def test_a_token_is_kept_for_half_its_life_and_only_for_its_role_key_and_lifetime():
    key, life = keys.generate(), timedelta(days=30)
    token, expires = tokens.keep_or_renew(b"", "a", key, life, NOW)
    assert tokens.keep_or_renew(token, "a", key, life, NOW + timedelta(days=14)) == (token, expires)
    for changed in (("a", key, life, NOW + life / 2), ("b", key, life, NOW), ("a", keys.generate(), life, NOW)):
        assert tokens.keep_or_renew(token, *changed)[0] != token
    assert tokens.keep_or_renew(token, "a", key, life / 10, NOW)[1] == NOW + life / 10
