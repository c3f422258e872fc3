"""`spec.proxy`."""

from typing import Annotated, Literal

from pydantic import AfterValidator, ConfigDict, Field

from pulsar_operator.api import config_keys
from pulsar_operator.api.fields import Model, ObjectName, checked, rule, validations
from pulsar_operator.api.tier import CONFIG, Tier, config_without

Hostname = Annotated[
    str,
    Field(max_length=253),
    checked(
        r"isIP(self.trim()) || self.matches('(?i)^\\s*([*][.])?([a-z0-9]([-a-z0-9]*[a-z0-9])?[.]?)+\\s*$')",
        "write a DNS name or an IP address, such as pulsar.example.com, without a scheme or a port",
    ),
    AfterValidator(lambda text: text.strip().lower().removesuffix(".")),
]
AddressRange = Annotated[
    str,
    Field(max_length=64),
    checked("isCIDR(self.trim())", "write a range such as 203.0.113.0/24"),
    AfterValidator(str.strip),
]


class ProxyService(Model):
    model_config = ConfigDict(
        json_schema_extra=validations(
            rule(
                "self.type == 'LoadBalancer' || !has(self.loadBalancerClass) && !has(self.loadBalancerSourceRanges)",
                "set type to LoadBalancer, or remove loadBalancerClass and loadBalancerSourceRanges",
                ".type",
            ),
            rule(
                "self.type != 'ClusterIP' || !has(self.externalTrafficPolicy)",
                "set type to LoadBalancer or NodePort, or remove externalTrafficPolicy",
                ".type",
            ),
        )
    )

    type: Literal["ClusterIP", "NodePort", "LoadBalancer"] = "ClusterIP"
    """Nothing is opened to the outside unless you ask for it."""
    annotations: dict[str, str] | None = Field(None, max_length=64)
    """For your load balancer or your DNS controller."""
    load_balancer_class: str | None = Field(None, max_length=317)
    """As in any Service."""
    load_balancer_source_ranges: list[AddressRange] | None = Field(None, max_length=256)
    """The addresses that may connect."""
    external_traffic_policy: Literal["Cluster", "Local"] | None = None
    """As in any Service."""


class Proxy(Tier):
    replicas: int = Field(2, ge=0, le=100)
    """Proxies."""
    hostnames: list[Hostname] = Field(default_factory=list, max_length=32)
    """The DNS names and IP addresses that clients use. They go into the certificate."""
    tls_secret_name: ObjectName | None = None
    """A Secret with `tls.crt` and `tls.key` for those names. Left out, proxies present the brokers' certificate."""
    service: ProxyService = ProxyService()
    """Service `<name>-proxy`."""
    config: Annotated[dict[str, str], *config_without(config_keys.PROXY)] = Field(
        default_factory=dict, description=CONFIG.format("proxy.conf")
    )
