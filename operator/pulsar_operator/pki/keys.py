"""P-256 keys, in the encodings that Pulsar reads."""

from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.types import PrivateKeyTypes, PublicKeyTypes
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    PublicFormat,
    load_pem_private_key,
)

Key = ec.EllipticCurvePrivateKey


def generate() -> Key:
    return ec.generate_private_key(ec.SECP256R1())


def load(pem: bytes) -> Key:
    key = load_pem_private_key(pem, None)
    if not isinstance(key, Key):
        raise ValueError("not an elliptic-curve key")
    return key


def private_pem(key: PrivateKeyTypes) -> bytes:
    return key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())


def public_der(key: PublicKeyTypes) -> bytes:
    return key.public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)
