"""Each tier's ConfigMap: conf files and the start script. A digest in its name lets a pod keep its settings."""

from functools import cache
from importlib.resources import files

import javaproperties
from jinja2 import Environment, PackageLoader, StrictUndefined

from pulsar_operator.api.fields import MIB, Object
from pulsar_operator.api.names import BACKUP, COPIER, Component
from pulsar_operator.render.blueprint import Blueprint, digest
from pulsar_operator.render.conf import file_keys

CONF_FILE = {
    Component.ZOOKEEPER: "zookeeper.conf",
    Component.BOOKIE: "bookkeeper.conf",
    Component.AUTO_RECOVERY: "bookkeeper.conf",
    Component.BROKER: "broker.conf",
    Component.PROXY: "proxy.conf",
}
_TEMPLATES = Environment(
    loader=PackageLoader("pulsar_operator.render"),
    undefined=StrictUndefined,
    keep_trailing_newline=True,
    auto_reload=False,
)


@cache
def _shipped(path: str) -> str:
    return files("pulsar_operator").joinpath(path).read_text()


def _properties(cluster: Blueprint, component: Component) -> str:
    keys = file_keys(cluster, component)
    if CONF_FILE[component] == "bookkeeper.conf":
        # BookKeeper's reader would expand ${...}.
        keys = {key: value.replace("${", "$${") for key, value in keys.items()}
    return javaproperties.dumps(keys, timestamp=False, sort_keys=True)


def _rocksdb(cluster: Blueprint) -> dict[str, str]:
    """While these files exist the bookie ignores its RocksDB keys, and the image's take 453 MiB for each disk."""
    sizes = cluster.sizes.bookie
    # Two databases with two write buffers each, and a small cache for the second database.
    share = (sizes.rocksdb_mib // cluster.sizes.storage.ledger_disks - sizes.block_cache_mib) * MIB // 5
    template = _TEMPLATES.get_template("rocksdb.conf.j2")
    return {
        f"{database}_rocksdb.conf": template.render(
            background_jobs=max(2, sizes.cores), write_buffer_bytes=min(share, 64 * MIB), block_cache_bytes=cache_bytes
        )
        for database, cache_bytes in (("entry_location", sizes.block_cache_mib * MIB), ("ledger_metadata", share))
    }


def _scripts(*names: str) -> dict[str, str]:
    return {name: _shipped(f"pod/{name}") for name in ("common.py", *names)}


def _files(cluster: Blueprint, component: Component, *scripts: str) -> dict[str, str]:
    return {
        CONF_FILE[component]: _properties(cluster, component),
        "log4j2.properties": _shipped("render/templates/log4j2.properties"),
        **_scripts(*scripts),
    }


def _named(cluster: Blueprint, component: str, data: dict[str, str]) -> Object:
    return cluster.child("ConfigMap", f"{cluster.names.of(component)}-{digest(data)}", component, data=data)


def copier_config_map(cluster: Blueprint) -> Object:
    return _named(cluster, COPIER, _files(cluster, Component.AUTO_RECOVERY, "copier.py", "Copier.java"))


def backup_config_map(cluster: Blueprint) -> Object:
    return _named(cluster, BACKUP, _scripts("backup.py", "bucket.py", "snapshots.py"))


def config_map(cluster: Blueprint, component: Component) -> Object:
    data = _files(cluster, component, f"{component}.py")
    if component is Component.BOOKIE:
        data |= _rocksdb(cluster) | _scripts("newer_ledgers.py")
    return _named(cluster, component, data)
