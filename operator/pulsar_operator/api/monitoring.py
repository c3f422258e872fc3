"""`spec.monitoring`."""

from pydantic import Field

from pulsar_operator.api.fields import Model, ObjectName


class Scraper(Model):
    namespace: ObjectName
    """The namespace of its pods."""
    pod_labels: dict[str, str] = Field(min_length=1, max_length=16)
    """Labels that only its pods have, such as `app.kubernetes.io/name: prometheus`."""


class Monitoring(Model):
    scraper: Scraper | None = None
    """Who may read the storage's metrics. On bookies that port also reads and deletes ledgers, without a token."""
    labels: dict[str, str] = Field(default_factory=dict, max_length=16)
    """Labels for the PodMonitors, if your Prometheus selects by any."""
