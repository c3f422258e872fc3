from prometheus_client.parser import text_string_to_metric_families


def total(text, name, **but):
    samples = (sample for family in text_string_to_metric_families(text) for sample in family.samples)
    wanted = (sample for sample in samples if sample.name == f"pulsar_operator_{name}")
    return sum(sample.value for sample in wanted if not but.items() & sample.labels.items())


def writes(text):
    return total(text, "kubernetes_writes_total", kind="Lease")
