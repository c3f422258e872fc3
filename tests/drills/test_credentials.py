"""One small cluster under load, while its settings, tokens and certificates change. The tests run in order."""

import base64
import json
import time
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import jwt
import pytest
from cryptography import x509
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import Encoding

from lab.kubectl import apply, create_namespace, delete_namespace, get, until
from lab.traffic import Traffic
from pulsar_operator.api.names import Names
from pulsar_operator.api.observation import secret_data
from pulsar_operator.pki import certificates, keys
from pulsar_operator.plan.credentials import needed_hosts
from tests.e2e.cluster import SMALL, Cluster, assert_all_delivered

TOPICS = [f"orders-{n}" for n in range(6)]
# Enough for a roll before the operator must switch, which is 95 s before the end.
SHORT_LIFE = timedelta(seconds=200)
READ_CERTIFICATES = """
import json, ssl, sys
print(json.dumps([ssl.get_server_certificate((ip, port)) for ip in sys.argv[1:] for port in (6651, 8443)]))
"""


@pytest.fixture(scope="module")
def cluster(operator):
    create_namespace("drills")
    brokers = {"replicas": 2, "config": {"tlsCertRefreshCheckDurationSec": 5}}
    made = Cluster("drills", "shop", SMALL | {"brokers": brokers})
    made.apply()
    made.await_settled()
    yield made
    delete_namespace("drills")


@contextmanager
def flowing(traffic):
    with traffic:
        traffic.ask(rate=30)
        yield
        assert_all_delivered(traffic)


def stored_keys(cluster):
    return secret_data(get(cluster.namespace, "secret/shop-keys"))


def encoded(data):
    return {name: base64.b64encode(value).decode() for name, value in data.items()}


def broker_ips(cluster):
    return [pod["status"]["podIP"] for pod in cluster.pods("broker").values()]


def ask_each_broker(cluster, connection, path):
    urls = [f"https://{broker}" for broker in cluster.admin("brokers")]
    return [cluster.client.call("admin", connection | {"webServiceUrl": url}, path=f"/admin/v2/{path}") for url in urls]


def values_in_effect(cluster, key):
    answers = ask_each_broker(cluster, cluster.connection, "brokers/configuration/runtime")
    return {json.loads(body)[key] for _, body in answers}


def is_served(cluster, pair):
    served = json.loads(cluster.exec("client", "python3", "-c", READ_CERTIFICATES, *broker_ips(cluster)))
    return set(served) == {pair.certificate.decode()}


def await_new_brokers(cluster, earlier):
    until(lambda: cluster.pods("broker").keys().isdisjoint(earlier), "the brokers to be replaced", 300)


def touch(cluster, *objects):
    """The operator and the kubelet read a Secret again at once when the object that names it changes."""
    cluster.kubectl("annotate", "--overwrite", *objects, f"touched={time.time_ns()}")


def offer(cluster, authority, life=certificates.CERTIFICATE_LIFE):
    domain = cluster.connection["serviceUrl"].partition(".svc.")[2].partition(":")[0]
    hosts = needed_hosts(Names(cluster.name, cluster.namespace, domain))
    pair = certificates.issue(authority, hosts, datetime.now(UTC) + life - certificates.CERTIFICATE_LIFE)
    data = encoded({"tls.crt": pair.certificate, "tls.key": pair.key, "ca.crt": authority.certificate})
    apply(cluster.namespace, {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "own"}, "data": data})
    cluster.apply({"security": {"tls": {"secretName": "own"}}})
    touch(cluster, "pulsarcluster/shop")
    return pair


def test_a_dynamic_setting_is_applied_and_removed_with_no_restart(cluster):
    lives, key = cluster.lives(), "maxTopicsPerNamespace"
    with flowing(cluster.traffic(TOPICS)):
        cluster.apply({"brokers": {"config": {key: 500}}})
        until(lambda: values_in_effect(cluster, key) == {"500"}, "the setting", 30)
        cluster.apply()
        until(lambda: values_in_effect(cluster, key) == {"0"}, "the default", 30)
    cluster.await_settled()
    assert cluster.lives() == lives


def test_a_revoked_token_stops_working_before_the_brokers_roll(cluster):
    leaked, brokers = cluster.connection, cluster.pods("broker").keys()
    cluster.admin("namespaces/public/default/permissions/checkout", method="POST", body=["produce", "consume"])
    token = jwt.encode({"sub": "checkout"}, stored_keys(cluster)["token.key"], "ES256")

    def is_refused():
        return {status for status, _ in ask_each_broker(cluster, leaked, "tenants")} <= {401, 403}

    assert not is_refused()
    with flowing(Traffic(cluster.client, leaked | {"token": token}, TOPICS)):
        cluster.spec["security"] = {"authentication": {"adminTokenRevision": "leaked"}}
        cluster.apply()
        until(lambda: cluster.connection["token"] != leaked["token"], "a new token", 20)
        until(is_refused, "the old token to be refused", 20)
        assert brokers <= cluster.pods("broker").keys()
        # The health check makes a broker publish with its own token.
        assert cluster.call("admin", path="/admin/v2/brokers/health?topicVersion=V2") == [200, "ok"]
        await_new_brokers(cluster, brokers)
        cluster.await_settled()
    assert is_refused()
    assert "superUserRoles" not in cluster.admin("brokers/configuration/values")


def test_the_operators_authority_is_renewed_and_clients_keep_their_copy(cluster):
    stored, brokers, now = stored_keys(cluster), cluster.pods("broker").keys(), datetime.now(UTC)
    old, key = x509.load_pem_x509_certificate(stored["ca.crt"]), keys.load(stored["ca.key"])
    validity = (now - timedelta(days=1), now + timedelta(days=1))
    builder = x509.CertificateBuilder(old.subject, old.subject, key.public_key(), 1, *validity, list(old.extensions))
    ageing = builder.sign(key, SHA256()).public_bytes(Encoding.PEM)
    with flowing(Traffic(cluster.client, cluster.connection | {"ca.crt": ageing.decode()}, TOPICS)):
        patch = json.dumps({"data": encoded({"ca.crt": ageing})})
        cluster.kubectl("patch", "secret/shop-keys", "--type=merge", "--patch", patch)
        await_new_brokers(cluster, brokers)
        cluster.await_settled()
    (renewed,) = x509.load_pem_x509_certificates(cluster.connection["ca.crt"].encode())
    assert renewed.not_valid_after_utc > now + timedelta(days=3600)
    assert cluster.events("AuthorityRenewed")


def test_a_users_certificate_is_renewed_and_then_its_authority_is_replaced(cluster):
    # Starting under the operator's authority saves a change of authority, which takes ten minutes.
    stored, lives = stored_keys(cluster), cluster.lives("broker")
    first = certificates.Pair(stored["ca.crt"], stored["ca.key"])
    second = certificates.new_authority("company", datetime.now(UTC))
    trusting_both = cluster.connection | {"ca.crt": (first.certificate + second.certificate).decode()}

    def renew(life):
        pair = offer(cluster, first, life)

        def is_reloaded():
            touch(cluster, *(f"pod/{name}" for name in lives))
            return is_served(cluster, pair)

        until(is_reloaded, "both ports to present the new certificate", 60)
        return pair

    with flowing(Traffic(cluster.client, trusting_both, TOPICS)):
        renew(timedelta(days=1))
        expiring = renew(SHORT_LIFE)
        assert cluster.lives("broker") == lives

        replacement = offer(cluster, second)
        until(lambda: second.certificate.decode() in cluster.connection["ca.crt"], "the new authority", 40)
        assert secret_data(get(cluster.namespace, "secret/shop-broker"))["tls.crt"] == expiring.certificate
        await_new_brokers(cluster, lives)
        expiry = x509.load_pem_x509_certificate(expiring.certificate).not_valid_after_utc
        until(lambda: datetime.now(UTC) > expiry, "the old certificate to expire", SHORT_LIFE.total_seconds())
        assert is_served(cluster, replacement)
        trusting_new = cluster.connection | {"ca.crt": second.certificate.decode()}
        assert cluster.client.call("send", trusting_new, topic="afterwards", count=3) == [0, 1, 2]
        assert ask_each_broker(cluster, trusting_new, "brokers/health?topicVersion=V2") == [[200, "ok"]] * 2
    cluster.await_settled()
