"""Takes brokers from the certificate that they mount to the wanted one, so that everyone can verify both throughout."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from pulsar_operator.pki import certificates
from pulsar_operator.pki.certificates import Pair

KUBELET_DELAY = timedelta(seconds=90)
# A client's kubelet must refresh its copy, and Pulsar's Java client reads the file every five minutes.
CLIENT_DELAY = timedelta(minutes=10)
_WANTED, _SINCE = "ca.wanted", "ca.since"
PROGRESS_KEYS = (_WANTED, _SINCE)


@dataclass(frozen=True)
class Mounted:
    """The TLS part of the brokers' Secret. It holds the progress too, so one write moves both."""

    pair: Pair
    authorities: bytes
    """The wanted ones. Only these count towards the brokers' revision, so dropping the others restarts nothing."""
    bundle: bytes
    """Those, and any that are on their way out."""
    since: datetime | None = None
    """The latest step of a change of authority that is under way."""

    @classmethod
    def read(cls, data: dict[str, bytes]) -> "Mounted":
        pair, bundle = Pair.read(data), data.get("ca.crt", b"")
        try:
            return cls(pair, data[_WANTED], bundle, datetime.fromisoformat(data[_SINCE].decode()).astimezone())
        except (KeyError, ValueError):
            return cls(pair, bundle, bundle)

    @property
    def data(self) -> dict[str, bytes]:
        progress = {_WANTED: self.authorities, _SINCE: self.since.isoformat().encode()} if self.since else {}
        return self.pair.data | {"ca.crt": self.bundle} | progress


@dataclass(frozen=True)
class Rotation:
    mounted: Mounted
    published: bytes
    """The `ca.crt` of the admin Secret."""
    hosts: list[str]
    now: datetime
    reload_interval: timedelta

    def is_usable(self, after: timedelta = timedelta()) -> bool:
        return certificates.is_accepted(self.mounted.pair, self.mounted.bundle, self.hosts, self.now + after)

    def _shares_authority(self, pair: Pair) -> bool:
        return any(
            all(certificates.is_accepted(one, authority, self.hosts, self.now) for one in (self.mounted.pair, pair))
            for authority in certificates.split(self.mounted.bundle)
        )

    def towards(self, pair: Pair, authorities: bytes, brokers_trust_them: bool) -> Mounted:
        mounted, reload = self.mounted, KUBELET_DELAY + self.reload_interval
        if not self.is_usable():
            return Mounted(pair, authorities, authorities)
        bundle = certificates.joined(authorities, mounted.bundle)
        is_published = (authorities, bundle, bundle) == (mounted.authorities, mounted.bundle, self.published)
        since = mounted.since if mounted.since and is_published else self.now
        waited = self.now - since if brokers_trust_them else timedelta()
        if pair == mounted.pair or self._shares_authority(pair):
            # A broker presents the earlier certificate until it has read its files again.
            is_over = bundle == authorities or waited >= reload + CLIENT_DELAY
            return Mounted(pair, authorities, authorities) if is_over else Mounted(pair, authorities, bundle, since)
        if waited >= CLIENT_DELAY or not self.is_usable(after=reload):
            return Mounted(pair, authorities, bundle, self.now)
        return Mounted(mounted.pair, authorities, bundle, since)
