"""The identity record as a ConfigMap. It has no owner, so it outlives the PulsarCluster as the volumes do."""

import json

from pulsar_operator.api.fields import Object
from pulsar_operator.api.names import Component, Names
from pulsar_operator.api.record import RECORD_KEY, Record
from pulsar_operator.render.blueprint import unowned

FIRST_VOTERS_KEY = "first-voters"


def record_config_map(names: Names, record: Record) -> Object:
    data = {
        RECORD_KEY: json.dumps(record.dump(), indent=1),
        FIRST_VOTERS_KEY: str(record.zookeeper_members if record.bootstrap or record.is_loading else 0),
    }
    return unowned(names, "ConfigMap", names.record, Component.ZOOKEEPER, data=data)
