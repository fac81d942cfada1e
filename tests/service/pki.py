"""A throwaway certificate authority."""

import datetime
import ipaddress
import ssl
from dataclasses import dataclass
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from harness import envoy

LOOPBACK = x509.IPAddress(ipaddress.ip_address("127.0.0.1"))
PEM = serialization.Encoding.PEM


@dataclass
class Credentials:
    cert: Path
    key: Path


class Authority:
    def __init__(self, directory, name="ca"):
        self._directory, self._name = directory, name
        self._key = ec.generate_private_key(ec.SECP256R1())
        self.cert = self._write(name, self._key, x509.BasicConstraints(True, None)).cert

    def issue(self, name, subject_name=LOOPBACK):
        key = ec.generate_private_key(ec.SECP256R1())
        return self._write(name, key, x509.SubjectAlternativeName([subject_name]))

    def issue_spiffe(self, name):
        return self.issue(name, x509.UniformResourceIdentifier(f"spiffe://example.org/{name}"))

    def client_context(self, credentials=None):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.load_verify_locations(self.cert)
        if credentials:
            context.load_cert_chain(credentials.cert, credentials.key)
        return context

    def transport_socket(self, side, credentials=None):
        """Envoy's TLS for the `Upstream` or `Downstream` side, trusting this authority."""
        common = {"validation_context": {"trusted_ca": {"filename": str(self.cert)}}}
        if credentials:
            chain, key = ({"filename": str(path)} for path in (credentials.cert, credentials.key))
            common["tls_certificates"] = [{"certificate_chain": chain, "private_key": key}]
        message = f"envoy.extensions.transport_sockets.tls.v3.{side}TlsContext"
        config = envoy.typed(message, common_tls_context=common)
        return {"transport_socket": {"name": "tls", "typed_config": config}}

    def _write(self, name, key, extension):
        now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
        certificate = x509.CertificateBuilder(
            issuer_name=x509.Name.from_rfc4514_string(f"CN={self._name}"),
            subject_name=x509.Name.from_rfc4514_string(f"CN={name}"),
            public_key=key.public_key(),
            serial_number=x509.random_serial_number(),
            not_valid_before=now - day,
            not_valid_after=now + day,
        ).add_extension(extension, critical=False)
        files = Credentials(self._directory / f"{name}.crt", self._directory / f"{name}.key")
        files.cert.write_bytes(certificate.sign(self._key, hashes.SHA256()).public_bytes(PEM))
        plain = serialization.NoEncryption()
        files.key.write_bytes(key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, plain))
        return files
