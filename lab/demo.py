"""Installs the operator, applies the laptop example, and sends and receives messages with Apache's client."""

import os
import sys
import time

import yaml

from lab.client import ClientPod, admin_secret
from lab.kubectl import ROOT, apply, create_namespace, get, install_operator, pulsar_image, until

NAMESPACE = "demo"
MESSAGES = 100


def main() -> None:
    start, shown = time.monotonic(), set[str]()

    def show(line: str) -> None:
        if line not in shown:
            shown.add(line)
            print(f"{time.monotonic() - start:4.0f} s  {line}", flush=True)

    def is_ready() -> bool:
        status = get(NAMESPACE, "pulsarcluster/laptop")["status"]
        conditions = {condition["type"]: condition for condition in status.get("conditions", [])}
        if conditions:
            show(f"  {conditions['Reconciling']['message']}")
        return bool(conditions) and conditions["Ready"]["status"] == "True"

    show("Installing the operator with its Helm chart")
    install_operator()
    show(f"Applying manifests/examples/laptop.yaml, with {pulsar_image()}")
    create_namespace(NAMESPACE)
    example = yaml.safe_load((ROOT / "manifests/examples/laptop.yaml").read_text())
    example["spec"]["version"] = os.environ["PULSAR_VERSION"]
    apply(NAMESPACE, example)
    client = ClientPod(NAMESPACE)
    until(is_ready, "the cluster to be Ready", 900)

    connection, topic = admin_secret(NAMESPACE, "laptop"), f"demo-{time.time_ns()}"
    show(f"Ready. Sending {MESSAGES} messages to {connection['serviceUrl']}, with a token")
    sent = client.call("send", connection, topic=topic, count=MESSAGES)
    received = client.call("receive", connection, topic=topic, count=MESSAGES)
    if received != sent:
        sys.exit(f"sent {sent}, but received {received}")
    show(f"Received all {len(received)}, in order")
    print(f"\nLook around:  lab/lab run kubectl -n {NAMESPACE} get pulsarcluster,pods\nClean up:     make down")


if __name__ == "__main__":
    main()
