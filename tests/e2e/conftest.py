"""These tests need a kubeconfig, OPERATOR_IMAGE, PULSAR_REPOSITORY and PULSAR_VERSION; `lab/lab run` sets them.

Each module shares one Pulsar cluster, and its tests run in order. The last two share the demo's.
"""

import pytest
import yaml

from lab import demo
from lab.kubectl import (
    OPERATOR_NAMESPACE,
    ROOT,
    create_namespace,
    delete_namespace,
    install_operator,
    kubectl,
    pulsar_image,
    run,
    uninstall_operator,
)
from tests.e2e.cluster import Cluster


@pytest.fixture(scope="module")
def operator():
    install_operator()
    yield
    uninstall_operator()


@pytest.fixture(scope="session")
def laptop():
    """The example application is applied first, so that all of it has to wait for the cluster."""
    install_operator()
    create_namespace(demo.NAMESPACE)
    application = run("kubectl", "kustomize", f"{ROOT}/manifests/examples/application")
    kubectl(demo.NAMESPACE, "apply", "-f-", stdin=application.replace("apachepulsar/pulsar:4.0.7", pulsar_image()))
    demo.main()
    spec = yaml.safe_load((ROOT / "manifests/examples/laptop.yaml").read_text())["spec"]
    yield Cluster(demo.NAMESPACE, "laptop", spec)
    delete_namespace(demo.NAMESPACE)
    uninstall_operator()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if report.failed:
        state = kubectl(OPERATOR_NAMESPACE, "get", "pulsar,pods", "--all-namespaces", "--output=wide")
        log = kubectl(OPERATOR_NAMESPACE, "logs", "--selector=app.kubernetes.io/name=pulsar-operator", "--tail=40")
        report.sections += [("cluster", state), ("operator log", log)]
    return report
