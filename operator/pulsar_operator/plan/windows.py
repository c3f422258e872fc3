"""Maintenance windows."""

from datetime import datetime

from pulsar_operator.api.cluster import ClusterSpec


def wait_for_window(spec: ClusterSpec, now: datetime) -> str | None:
    """None while one is open, or there are none."""
    start = min(filter(None, (window.start(now) for window in spec.maintenance_windows)), default=None)
    return f"waiting for the maintenance window at {start:%FT%TZ}" if start and start > now else None
