"""`spec.security`."""

from pydantic import ConfigDict, Field

from pulsar_operator.api.fields import Model, ObjectName, rule, validations


class Switch(Model):
    enabled: bool = True
    """Set to false to switch it off."""


class Tls(Switch):
    model_config = ConfigDict(
        json_schema_extra=validations(
            rule("self.enabled || !has(self.secretName)", "remove secretName, or set enabled to true", ".secretName")
        )
    )
    secret_name: ObjectName | None = None
    """A Secret with your own `tls.crt`, `tls.key` and `ca.crt`. Left out, the operator is the authority."""


class Authentication(Switch):
    admin_token_revision: str | None = Field(None, max_length=64)
    """Set it to any new text, such as the date, to replace the admin token and make the earlier ones useless."""


class Security(Model):
    tls: Tls = Tls()
    """TLS with hostname verification on every broker port."""
    authentication: Authentication = Authentication()
    """Token authentication, and authorisation."""
    network_policy: Switch = Switch()
    """NetworkPolicies that close ZooKeeper, bookies and auto-recovery to all other pods."""
