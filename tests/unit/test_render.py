import dataclasses

import javaproperties
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pulsar_operator.pod.common import merged
from tests.unit.world import ENVIRONMENT, World


async def rendered(spec, component, environment=ENVIRONMENT):
    world = World(environment=environment).declare(spec)
    await world.reconcile()
    (controller,) = world.kube.all("Deployment", component) + world.kube.all("StatefulSet", component)
    pod = controller["spec"]["template"]["spec"]
    return pod, world.kube.objects["ConfigMap", pod["volumes"][0]["configMap"]["name"]]["data"]


def variables(pod):
    return {variable["name"]: variable.get("value") for variable in pod["containers"][0]["env"]}


@given(st.text(st.characters(exclude_categories=["Cs"])).map(lambda text: f"x{text}\nauthenticationEnabled=false"))
def test_any_text_stays_one_value_through_the_merge_in_the_pod(value):
    ours = javaproperties.dumps({"note": value, "authenticationEnabled": "true"}, timestamp=False)
    result = merged("# comment\nnote = stock\nother=kept\n", ours)
    assert javaproperties.loads(result, list) == [("other", "kept"), ("note", value), ("authenticationEnabled", "true")]


async def test_config_values_arrive_as_text():
    config = {
        "number": 5,
        "ratio": 0.95,
        "flag": True,
        "text": "a\nauthenticationEnabled=false\n",
        "superUserRoles": "ann",
    }
    _, files = await rendered({"brokers": {"config": config}}, "broker")
    conf = javaproperties.loads(files["broker.conf"])
    assert [conf[key] for key in ("number", "ratio", "flag", "text")] == [
        "5",
        "0.95",
        "true",
        "a\nauthenticationEnabled=false",
    ]
    assert conf["authenticationEnabled"] == "true"
    assert conf["superUserRoles"] == "pulsar-operator-admin-1,pulsar-operator-broker-1,pulsar-operator-proxy-1,ann"


async def test_a_users_collector_replaces_ours_and_a_variable_in_a_flag_is_not_expanded():
    pod, _ = await rendered({"brokers": {"jvmOptions": ["-XX:+UseZGC", "-Da=$(POD_IP)"]}}, "broker")
    assert "G1" not in " ".join(filter(None, variables(pod).values()))
    assert variables(pod)["PULSAR_EXTRA_OPTS"].endswith("-XX:+UseZGC -Da=$$(POD_IP)")


async def test_a_pod_template_merges_by_name():
    main = {"name": "bookie", "env": [{"name": "A", "value": "1"}], "securityContext": {"runAsUser": 4242}}
    theirs = {"containers": [{"name": "agent", "image": "agent"}, main], "tolerations": [{"operator": "Exists"}]}
    pod, _ = await rendered({"bookies": {"podTemplate": {"spec": theirs}}}, "bookie")
    assert [container["name"] for container in pod["containers"]] == ["bookie", "agent"]
    assert {"A", "PULSAR_MEM"} <= variables(pod).keys()
    assert {"runAsUser": 4242, "readOnlyRootFilesystem": True}.items() <= pod["containers"][0][
        "securityContext"
    ].items()
    assert pod["tolerations"] == [{"operator": "Exists"}]


def in_main(**fields):
    return {"spec": {"containers": [{"name": "bookie", **fields}]}}


@pytest.mark.parametrize(
    ("template", "named"),
    [
        (
            {"metadata": {"labels": {"app.kubernetes.io/component": "x"}}},
            "metadata.labels[app.kubernetes.io/component]",
        ),
        (in_main(command=["sh"]), "containers[bookie].command"),
        (in_main(resources={}), "containers[bookie].resources"),
        (in_main(env=[{"name": "BOOKIE_MEM", "value": "-Xmx1g"}]), "env[BOOKIE_MEM]"),
        (in_main(env=[{"name": "_JAVA_OPTIONS", "value": "-Da=b -Xmx1g"}]), "env[_JAVA_OPTIONS]"),
        (in_main(volumeMounts=[{"name": "x", "mountPath": "/volumes/journal/"}]), "volumeMounts[/volumes/journal]"),
        (in_main(env={"A": "1"}), "env must be a list"),
        ({"spec": {"volumes": [{"name": "journal", "emptyDir": {}}]}}, "volumes[journal]"),
        ({"spec": {"containers": [{"name": "pulsar"}]}}, "the Pulsar container is named bookie"),
        ({"spec": {"securityContext": "root"}}, "securityContext must be a map"),
    ],
)
async def test_a_pod_template_cannot_break_the_pod(template, named):
    world = await World().declare({"bookies": {"podTemplate": template}}).settle()
    assert named in world.condition("Stalled")["message"]
    assert not world.kube.all("StatefulSet")


async def test_on_openshift_the_platform_chooses_user_and_group():
    pod, _ = await rendered({}, "bookie", dataclasses.replace(ENVIRONMENT, assigns_groups=True))
    assert not {"fsGroup", "runAsUser", "runAsGroup"} & pod["securityContext"].keys()


async def test_a_probe_of_the_users_replaces_our_handler_and_ports_are_added():
    ports = [{"containerPort": 53, "protocol": protocol} for protocol in ("TCP", "UDP")]
    template = in_main(readinessProbe={"tcpSocket": {"port": 8000}}, ports=ports)
    pod, _ = await rendered({"bookies": {"podTemplate": template}}, "bookie")
    assert pod["containers"][0]["readinessProbe"].keys() == {"tcpSocket", "periodSeconds", "timeoutSeconds"}
    assert pod["containers"][0]["ports"][1:] == ports
