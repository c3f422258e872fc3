"""These tests need a kubeconfig, OPERATOR_IMAGE, PULSAR_REPOSITORY and PULSAR_VERSION; `lab/lab run` sets them.

Each module shares one Pulsar cluster, and its tests run in order.
"""

import pytest

from lab.kubectl import OPERATOR_NAMESPACE, install_operator, kubectl, uninstall_operator


@pytest.fixture(scope="module")
def operator():
    install_operator()
    yield
    uninstall_operator()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if report.failed:
        state = kubectl(OPERATOR_NAMESPACE, "get", "pulsarclusters,pods", "--all-namespaces", "--output=wide")
        log = kubectl(OPERATOR_NAMESPACE, "logs", "--selector=app.kubernetes.io/name=pulsar-operator", "--tail=40")
        report.sections += [("cluster", state), ("operator log", log)]
    return report
