"""The pod that stores and restores ZooKeeper's snapshots. It runs for good, so it needs neither operator nor Job."""

from pulsar_operator.api.backup import Backup
from pulsar_operator.api.fields import duration
from pulsar_operator.api.names import BACKUP
from pulsar_operator.render.blueprint import CREDENTIALS, Blueprint
from pulsar_operator.render.files import backup_config_map
from pulsar_operator.render.overlay import overlay
from pulsar_operator.render.script_pod import script_pod, script_volumes, variables
from pulsar_operator.render.workloads import Workload, lone_pod

RESOURCES = {"requests": {"cpu": "10m", "memory": "64Mi"}, "limits": {"memory": "256Mi"}}


def _settings(cluster: Blueprint, backup: Backup) -> dict[str, str]:
    names, record = cluster.names, cluster.record
    settings = {
        "ZOOKEEPER_SERVERS": cluster.zookeeper_servers(),
        "CREDENTIALS": CREDENTIALS,
        "BUCKET_URL": f"{backup.endpoint or f'https://s3.{backup.region}.amazonaws.com'}/{backup.bucket}",
        "REGION": backup.region,
        "FOLDER": "/".join(filter(None, (backup.prefix, names.namespace, names.name))),
        "EVERY_SECONDS": str(int(duration(backup.every).total_seconds())),
        "KEEP_SECONDS": str(int(duration(backup.keep_for).total_seconds())),
    }
    if record.restore and record.is_loading:
        settings |= {"RESTORE": record.restore.snapshot, "INSTANCE_ID": record.instance_id or "any"}
    return settings


def backup_workload(cluster: Blueprint, backup: Backup) -> Workload:
    files = backup_config_map(cluster)
    # The script reports a Secret that is missing.
    secret = {"name": "credentials", "secret": {"secretName": backup.secret_name, "optional": True}}
    template = script_pod(cluster, BACKUP, script_volumes(files["metadata"]["name"]) | {CREDENTIALS: secret})
    template["spec"]["containers"][0] |= {"env": variables(_settings(cluster, backup), {}), "resources": RESOURCES}
    return lone_pod(cluster, BACKUP, files, overlay(template, backup.pod_template, BACKUP))
