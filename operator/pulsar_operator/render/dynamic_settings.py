"""The broker settings that take effect while a broker runs.

Pulsar flags more keys as dynamic, but reads some of them only at start, or when a topic loads. Keys that the operator
derives are left out too: they stay in the conf file, beside the memory flags that they were sized with.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass

from pulsar_operator.api.errors import Refusal

_JAVA_INT, _JAVA_LONG = 2**31 - 1, 2**63 - 1


@dataclass(frozen=True)
class _Type:
    description: str
    accepts: Callable[[str], bool]


def _whole(least: int, most: int = _JAVA_INT) -> _Type:
    return _Type(
        f"a whole number from {least} to {most}, without a unit",
        lambda text: bool(re.fullmatch(r"-?[0-9]{1,19}", text)) and least <= int(text) <= most,
    )


def _decimal(most: int) -> _Type:
    return _Type(
        f"a number from 0 to {most}",
        lambda text: bool(re.fullmatch(r"[0-9]+(\.[0-9]+)?", text)) and float(text) <= most,
    )


_KEYS_BY_TYPE = {
    _Type("true or false", lambda text: text.lower() in ("true", "false")): """
        allowAutoTopicCreation allowAutoSubscriptionCreation forceDeleteNamespaceAllowed forceDeleteTenantAllowed
        loadBalancerSheddingEnabled loadBalancerAutoBundleSplitEnabled loadBalancerAutoUnloadSplitBundlesEnabled
        loadBalancerDistributeBundlesEvenlyEnabled dispatchThrottlingOnNonBacklogConsumerEnabled""",
    _Type("partitioned or non-partitioned", lambda text: text in ("partitioned", "non-partitioned")): """
        allowAutoTopicCreationType""",
    # For a limit, both 0 and -1 mean that there is none.
    _whole(-1): """
        brokerPublisherThrottlingMaxMessageRate maxPublishRatePerTopicInMessages subscribeThrottlingRatePerConsumer
        dispatchThrottlingRateInMsg dispatchThrottlingRatePerTopicInMsg dispatchThrottlingRatePerSubscriptionInMsg
        dispatchThrottlingRatePerReplicatorInMsg maxTenants maxNamespacesPerTenant maxTopicsPerNamespace
        loadBalancerNamespaceBundleMaxSessions""",
    _whole(-1, _JAVA_LONG): """
        brokerPublisherThrottlingMaxByteRate maxPublishRatePerTopicInBytes dispatchThrottlingRateInByte
        dispatchThrottlingRatePerTopicInByte dispatchThrottlingRatePerSubscriptionInByte
        dispatchThrottlingRatePerReplicatorInByte""",
    _whole(1): """
        defaultNumPartitions subscribeRatePeriodPerConsumerInSecond loadBalancerBrokerMaxTopics
        loadBalancerNamespaceBundleMaxTopics loadBalancerNamespaceBundleMaxMsgRate
        loadBalancerNamespaceBundleMaxBandwidthMbytes loadBalancerNamespaceMaximumBundles""",
    _whole(0): "loadBalancerSheddingGracePeriodMinutes",
    _whole(0, 100): "loadBalancerBrokerOverloadedThresholdPercentage loadBalancerBrokerThresholdShedderPercentage",
    _decimal(1): "loadBalancerHistoryResourcePercentage",
}
TYPES = {key: kind for kind, keys in _KEYS_BY_TYPE.items() for key in keys.split()}


def dynamic_settings(config: dict[str, str]) -> dict[str, str]:
    """That part of `spec.brokers.config`. Brokers check nothing that they read from ZooKeeper, so it is done here."""
    settings = {key: value for key, value in config.items() if key in TYPES}
    for key, value in settings.items():
        if not TYPES[key].accepts(value):
            raise Refusal(f"spec.brokers.config.{key} must be {TYPES[key].description}; correct it, or remove the key")
    return settings
