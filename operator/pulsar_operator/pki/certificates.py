"""The operator's own certificate authority, and the check that any broker certificate must pass."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from ipaddress import ip_address

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import Encoding, load_pem_private_key
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID
from cryptography.x509.verification import (
    Criticality,
    ExtensionPolicy,
    PolicyBuilder,
    Store,
    VerificationError,
)

from pulsar_operator.pki import keys

AUTHORITY_LIFE = timedelta(days=3650)
CERTIFICATE_LIFE = timedelta(days=365)
CLOCK_SKEW = timedelta(hours=1)


@dataclass(frozen=True)
class Pair:
    certificate: bytes
    key: bytes

    @classmethod
    def read(cls, secret: dict[str, bytes]) -> "Pair":
        return cls(secret.get("tls.crt", b""), secret.get("tls.key", b""))

    @property
    def data(self) -> dict[str, bytes]:
        return {"tls.crt": self.certificate, "tls.key": self.key}


def _builder(common_name: str, key: keys.Key, now: datetime, life: timedelta) -> x509.CertificateBuilder:
    return (
        x509.CertificateBuilder()
        .subject_name(_name(common_name))
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - CLOCK_SKEW)
        .not_valid_after(now + life)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
    )


def _name(common_name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, common_name)])


def _signed(builder: x509.CertificateBuilder, key: keys.Key, signer: keys.Key) -> Pair:
    return Pair(builder.sign(signer, SHA256()).public_bytes(Encoding.PEM), keys.private_pem(key))


def new_authority(cluster: str, now: datetime) -> Pair:
    key, name = keys.generate(), f"{cluster} Pulsar CA"
    signs_certificates = x509.KeyUsage(False, False, False, False, False, True, True, False, False)
    builder = (
        _builder(name, key, now, AUTHORITY_LIFE)
        .issuer_name(_name(name))
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(signs_certificates, critical=True)
    )
    return _signed(builder, key, key)


def renewed_authority(authority: Pair, now: datetime) -> bytes:
    """Signed anew in the last third of its life. Key and subject stay, so both versions vouch for the same leaves."""
    old, key = x509.load_pem_x509_certificate(authority.certificate), keys.load(authority.key)
    if old.not_valid_after_utc - now > AUTHORITY_LIFE / 3 or old.issuer != old.subject:
        return authority.certificate
    if keys.public_der(key.public_key()) != keys.public_der(old.public_key()):
        raise ValueError("ca.key does not belong to ca.crt")
    builder = x509.CertificateBuilder(
        old.subject,
        old.subject,
        key.public_key(),
        x509.random_serial_number(),
        now - CLOCK_SKEW,
        now + AUTHORITY_LIFE,
        list(old.extensions),
    )
    return _signed(builder, key, key).certificate


def split(bundle: bytes) -> list[bytes]:
    return [certificate.public_bytes(Encoding.PEM) for certificate in x509.load_pem_x509_certificates(bundle)]


def expiries(bundle: bytes) -> list[datetime]:
    return [certificate.not_valid_after_utc for certificate in x509.load_pem_x509_certificates(bundle)]


def joined(bundle: bytes, earlier: bytes) -> bytes:
    """`bundle`, and then those authorities of `earlier` of which it has no version."""

    def identity(authority: x509.Certificate) -> tuple[x509.Name, bytes]:
        return authority.subject, keys.public_der(authority.public_key())

    known = set(map(identity, x509.load_pem_x509_certificates(bundle)))
    others = [one for one in x509.load_pem_x509_certificates(earlier) if identity(one) not in known]
    return b"\n".join([bundle, *(one.public_bytes(Encoding.PEM) for one in others)])


def _subject(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ip_address(host))
    except ValueError:
        return x509.DNSName(host)


def issue(authority: Pair, hosts: list[str], now: datetime) -> Pair:
    key, signer = keys.generate(), keys.load(authority.key)
    builder = (
        _builder("Pulsar broker", key, now, CERTIFICATE_LIFE)
        .issuer_name(x509.load_pem_x509_certificate(authority.certificate).subject)
        .add_extension(x509.SubjectAlternativeName(list(map(_subject, hosts))), critical=False)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), critical=False)
    )
    return _signed(builder, key, signer)


def serving(pair: Pair, hosts: list[str]) -> Pair:
    """The pair with its key as PKCS#8, which Pulsar needs. Raises ValueError unless it has all of these names."""
    try:
        leaf, key = x509.load_pem_x509_certificates(pair.certificate)[0], load_pem_private_key(pair.key, None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        raise ValueError("tls.crt and an unencrypted tls.key must both be there, in PEM format") from None
    if keys.public_der(key.public_key()) != keys.public_der(leaf.public_key()):
        raise ValueError("tls.key does not belong to tls.crt")
    alternatives = (each.value for each in leaf.extensions if isinstance(each.value, x509.SubjectAlternativeName))
    listed = {str(name.value).lower() for names in alternatives for name in names}
    if missing := [host for host in hosts if not listed & {str(_subject(host).value), f"*.{host.partition('.')[2]}"}]:
        raise ValueError(f"tls.crt lacks the DNS names {', '.join(missing)}")
    return Pair(pair.certificate, keys.private_pem(key))


def checked(pair: Pair, trusted: bytes, hosts: list[str], at: datetime) -> Pair:
    """As `serving`, and raises ValueError unless clients would accept it at `at`."""
    pair = serving(pair, hosts)
    leaf, *intermediates = x509.load_pem_x509_certificates(pair.certificate)
    try:
        store = Store(x509.load_pem_x509_certificates(trusted))
    except ValueError:
        raise ValueError("ca.crt must be there, in PEM format") from None
    # Private authorities seldom follow the public web's profile, and Pulsar's clients do not ask them to.
    lenient = ExtensionPolicy.permit_all()
    policy = (
        PolicyBuilder()
        .store(store)
        .time(at)
        .extension_policies(
            ca_policy=lenient.require_present(x509.BasicConstraints, Criticality.AGNOSTIC, None),
            ee_policy=lenient.require_present(x509.SubjectAlternativeName, Criticality.AGNOSTIC, None),
        )
    )
    try:
        policy.build_server_verifier(x509.DNSName(hosts[0])).verify(leaf, intermediates)
    except VerificationError as error:
        raise ValueError(f"tls.crt has expired, or ca.crt does not vouch for it ({error})") from None
    return pair


def is_accepted(pair: Pair, trusted: bytes, hosts: list[str], at: datetime) -> bool:
    try:
        checked(pair, trusted, hosts, at)
    except ValueError:
        return False
    return True
