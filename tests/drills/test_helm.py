"""The cluster's chart, with the values from the manual."""

import json
import re

import pytest
import yaml

from lab.kubectl import ROOT, create_namespace, delete_namespace, install_operator, kubectl, run
from tests.e2e.application import Application
from tests.e2e.cluster import SMALL, Cluster

ORDERS = "shop/sales/orders"
(VALUES,) = map(yaml.safe_load, re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/gitops.md").read_text(), re.DOTALL))


@pytest.fixture(scope="module")
def app(operator):
    create_namespace("helm")
    yield Application(Cluster("helm", "orders", SMALL | {"brokers": {"autoscale": {"min": 1, "max": 2}}}))
    delete_namespace("helm")


def helm(app, *command):
    release = ("orders", f"{ROOT}/charts/pulsar-cluster", "--namespace=helm", "--values=-")
    return run("helm", *command, *release, stdin=json.dumps(VALUES | {"spec": app.cluster.spec}))


def test_wait_returns_when_an_application_can_publish(app):
    helm(app, "install", "--wait", "--timeout=8m")
    app.client("publish", ORDERS, app.secret("checkout"), numbers=[1], timeout=5)


def test_upgrades_of_both_charts_restart_nothing_and_leave_no_diff(app):
    before = app.cluster.lives()
    install_operator()
    for _ in range(3):
        helm(app, "upgrade", "--wait")
    assert kubectl("helm", "diff", "--server-side", "-f-", stdin=helm(app, "template")) == ""
    app.cluster.await_settled()
    assert app.cluster.lives() == before


def test_uninstall_destroys_no_data(app):
    run("helm", "uninstall", "orders", "--namespace=helm", "--cascade=foreground", "--wait")
    helm(app, "install", "--wait", "--timeout=8m")
    assert app.client("consume", ORDERS, subscription="billing", count=1) == [1]
