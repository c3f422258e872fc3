"""Where Pulsar and BookKeeper keep things in ZooKeeper."""

from pulsar_operator.pod import common

BACKUP, RESTORED = common.BACKUP, common.RESTORED
LEDGERS = "/ledgers"
INSTANCE_ID = f"{LEDGERS}/INSTANCEID"
COOKIES = f"{LEDGERS}/cookies"
WRITABLE = f"{LEDGERS}/available"
READ_ONLY = f"{WRITABLE}/readonly"
UNDER_REPLICATED = f"{LEDGERS}/underreplication/ledgers"
RECOVERY_DELAY = f"{LEDGERS}/underreplication/lostBookieRecoveryDelay"
RECOVERY_OFF = f"{LEDGERS}/underreplication/disable"
AUDITOR = f"{LEDGERS}/underreplication/leader"
VOTERS = "/zookeeper/config"
RACKS = "/bookies"
CLUSTERS = "/admin/clusters"
DYNAMIC_SETTINGS = "/admin/configuration"


def isolation_policies(cluster_name: str) -> str:
    return f"{CLUSTERS}/{cluster_name}/namespaceIsolationPolicies"
