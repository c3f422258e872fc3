import json
import shutil
import tomllib

import pytest
import yaml

from lab.kubectl import ROOT, CommandError, run
from lab.prometheus import RULES
from tools.dashboard import dashboard

CHART = str(ROOT / "charts/pulsar-operator")
VERSION = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]


def template(*options):
    return run("helm", "template", "op", CHART, "--namespace=operators", *options)


def test_the_chart_is_deterministic_and_has_the_packages_version():
    assert template() == template()
    chart = yaml.safe_load((ROOT / "charts/pulsar-operator/Chart.yaml").read_text())
    assert chart["version"] == chart["appVersion"] == VERSION
    assert yaml.safe_load((ROOT / "charts/pulsar-cluster/Chart.yaml").read_text())["version"] == VERSION


def test_the_server_accepts_what_the_clusters_chart_makes_of_the_manuals_values():
    values = (ROOT / "docs/gitops.md").read_text().split("```yaml\n")[1].split("```")[0]
    command = ("helm", "template", "orders", f"{ROOT}/charts/pulsar-cluster", "--values=-")
    assert len(run("kubectl", "create", "--dry-run=server", "-f-", stdin=run(*command, stdin=values)).splitlines()) == 5
    with pytest.raises(CommandError, match="version"):
        run(*command, stdin="{}")


def test_the_chart_refuses_a_misspelt_value():
    with pytest.raises(CommandError, match="watchNamespace"):
        template("--set=watchNamespace=shop")


def test_with_a_list_of_namespaces_it_may_only_read_nodes_volumes_and_classes_elsewhere():
    objects = list(filter(None, yaml.safe_load_all(template("--set-string=watchNamespaces={shop,123}"))))
    everywhere = [rule for role in objects if role["kind"] == "ClusterRole" for rule in role["rules"]]
    assert [(rule["resources"], rule["verbs"]) for rule in everywhere] == [
        (["nodes"], ["get", "list"]),
        (["persistentvolumes"], ["get"]),
        (["storageclasses"], ["get"]),
    ]
    assert {role["metadata"]["namespace"] for role in objects if role["kind"] == "Role"} == {"operators", "shop", "123"}


def test_the_server_accepts_the_install_file():
    manifest = (ROOT / "manifests/install.yaml").read_text().replace("namespace: pulsar-operator", "namespace: default")
    assert "deployment.apps/pulsar-operator" in run(
        "kubectl", "apply", "--dry-run=server", "--filename=-", stdin=manifest
    )


def test_the_source_root_does_not_hide_pythons_operator_module():
    assert not (ROOT / "operator/__init__.py").exists()


@pytest.mark.skipif(not shutil.which("actionlint"), reason="actionlint is not installed")
def test_the_workflows_pass_actionlint():
    workflows = list(map(str, ROOT.glob(".github/workflows/*.yaml")))
    assert len(workflows) == 2
    run("actionlint", *workflows)


def test_monitoring_is_installed_only_beside_the_prometheus_operator():
    def kinds(*options):
        return {obj["kind"]: obj for obj in yaml.safe_load_all(template(*options)) if obj}

    found = kinds("--api-versions=monitoring.coreos.com/v1", "--set=monitoring.labels.release=stack")
    assert found.keys() - kinds().keys() == {"PodMonitor", "PrometheusRule", "ConfigMap"}
    assert found["PrometheusRule"]["spec"] == yaml.safe_load(RULES.read_text())
    assert found["PodMonitor"]["metadata"]["labels"]["release"] == "stack"
    assert json.loads(found["ConfigMap"]["data"]["pulsar.json"]) == dashboard()


@pytest.mark.skipif(not shutil.which("promtool"), reason="promtool is not installed")
def test_each_alert_fires_on_its_fault_and_not_near_it():
    run("promtool", "test", "rules", str(ROOT / "tests/integration/rules_test.yaml"))
