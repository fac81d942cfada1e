"""Certificates, a recording server that shows one, and tokens."""

import contextlib
import hashlib
import json
import ssl
import time
from datetime import UTC, datetime, timedelta

import jwt
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, PrivateFormat, PublicFormat

from harness.upstream import Exchange, Upstream
from harness.wire import Head, Http1


def new_key():
    return ec.generate_private_key(ec.SECP256R1())


def _name(text):
    return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, text)])


class Authority:
    def __init__(self, directory):
        self.directory, self._key = directory, new_key()
        self.file = directory / "ca.pem"
        root = self._sign("authority", self._key, x509.BasicConstraints(True, None))
        self.file.write_bytes(root.public_bytes(Encoding.PEM))

    def issue(self, key=None, spiffe_id=None):
        key = key or new_key()
        name = x509.UniformResourceIdentifier(spiffe_id) if spiffe_id else x509.DNSName("localhost")
        return Leaf(self._sign("leaf", key, x509.SubjectAlternativeName([name])), key, self)

    def _sign(self, subject, key, extension):
        now = datetime.now(UTC)
        builder = x509.CertificateBuilder(
            _name("authority"),
            _name(subject),
            key.public_key(),
            x509.random_serial_number(),
            now - timedelta(days=1),
            now + timedelta(days=1),
        )
        return builder.add_extension(extension, False).sign(self._key, hashes.SHA256())


class Leaf:
    def __init__(self, certificate, key, authority):
        self.key = key
        self.file = authority.directory / f"{certificate.serial_number}.pem"
        secret = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, serialization.NoEncryption())
        self.file.write_bytes(certificate.public_bytes(Encoding.PEM) + secret)
        public = key.public_key().public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)
        self.key_digest = "sha256:" + hashlib.sha256(public).hexdigest()
        self.digest = "sha256:" + certificate.fingerprint(hashes.SHA256()).hex()


class TlsUpstream(Upstream):
    """Shows `leaf` on each new connection. With `clients`, it wants one of their certificates."""

    def __init__(self, tools, leaf, clients=None, adjust=lambda context: None, address=None):
        self.leaf, self._clients, self._adjust = leaf, clients, adjust
        super().__init__(tools, address)
        self.url = f"https://localhost:{self.port}/mcp"

    def reset(self):
        super().reset()
        self.connections = 0

    def _serve(self, connection):
        self.connections += 1
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.leaf.file)
        self._adjust(context)
        if self._clients:
            context.verify_mode = ssl.CERT_REQUIRED
            context.load_verify_locations(self._clients.file)
        with contextlib.suppress(OSError), context.wrap_socket(connection, True) as secured:
            wire = Http1(secured, client=False)
            while isinstance(head := wire.receive(), Head):
                self.requests.append(exchange := Exchange(wire, head))
                self.handler(exchange)


class Issuer:
    URL = "https://login.example.com"

    def __init__(self):
        self._key = new_key()
        public = jwt.algorithms.ECAlgorithm.to_jwk(self._key.public_key(), as_dict=True)
        self.jwks = json.dumps({"keys": [public]})

    def token(self, **claims):
        expiry = int(time.time()) + 3600
        claims = {"iss": self.URL, "aud": "mcp", "sub": "ada", "exp": expiry} | claims
        claims = {name: value for name, value in claims.items() if value is not None}
        return jwt.encode(claims, self._key, "ES256")

    def header(self, **claims):
        return {"authorization": f"Bearer {self.token(**claims)}"}
