"""Reads the operator's /metrics."""

from prometheus_client.parser import text_string_to_metric_families

WRITES = "pulsar_operator_kubernetes_writes_total"
ADMIN_WRITES = "pulsar_operator_admin_writes_total"
PASSES = "pulsar_operator_pass_seconds_count"
BUNDLE_STEPS = "pulsar_operator_bundle_steps_total"
CPU, MEMORY = "process_cpu_seconds_total", "process_resident_memory_bytes"
LEADING = "pulsar_operator_leading"


def total(text: str, name: str, **labels: str) -> float:
    """Renewing the Lease does not count as a write."""
    samples = (sample for family in text_string_to_metric_families(text) for sample in family.samples)
    matching = (sample for sample in samples if sample.name == name and labels.items() <= sample.labels.items())
    return sum(sample.value for sample in matching if sample.labels.get("kind") != "Lease")
