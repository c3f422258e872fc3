"""When work that repairs nothing may begin."""

from datetime import datetime

from pulsar_operator.api.cluster import ClusterSpec
from pulsar_operator.api.observation import Observation

OVERLOAD = "waiting because the storage is overloaded"


def wait_for_window(spec: ClusterSpec, now: datetime) -> str | None:
    """None while one is open, or there are none."""
    start = min(filter(None, (window.start(now) for window in spec.maintenance_windows)), default=None)
    return f"waiting for the maintenance window at {start:%FT%TZ}" if start and start > now else None


def wait_for_chores(seen: Observation, spec: ClusterSpec) -> str | None:
    return wait_for_window(spec, seen.now) or (OVERLOAD if seen.guard.holds_rolls else None)
