"""Certificate authorities for the tests."""

import datetime
import ipaddress
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

PEM = serialization.Encoding.PEM
SIGNS = x509.KeyUsage(*[False] * 5, key_cert_sign=True, crl_sign=True, encipher_only=False, decipher_only=False)


class Authority:
    """Keeps its files in `folder`. `ca` is the path of its own certificate."""

    def __init__(self, folder, name="authority"):
        self._folder, self._name = Path(folder), name
        self._key = ec.generate_private_key(ec.SECP256R1())
        self.ca, _ = self._write(
            name, self._key, (x509.BasicConstraints(ca=True, path_length=None), True), (SIGNS, True)
        )

    def issue(self, name, hosts=("localhost", "127.0.0.1")):
        """The paths of a certificate for these hosts, and of its key."""
        names = [x509.IPAddress(ipaddress.ip_address(h)) if h[0].isdigit() else x509.DNSName(h) for h in hosts]
        key = ec.generate_private_key(ec.SECP256R1())
        return self._write(f"{self._name}-{name}", key, (x509.SubjectAlternativeName(names), False))

    def server_variables(self, *, mutual=False, hosts=("localhost", "127.0.0.1")):
        cert, key = self.issue("server", hosts)
        return {"ENVWIRE_TLS_CERT": cert, "ENVWIRE_TLS_KEY": key} | {"ENVWIRE_TLS_CLIENT_CA": self.ca * mutual}

    def _write(self, name, key, *extensions):
        """Each extension comes with whether it is critical. Python 3.13 also wants the keys' identifiers."""
        now, day = datetime.datetime.now(datetime.timezone.utc), datetime.timedelta(days=1)
        certificate = x509.CertificateBuilder(
            issuer_name=x509.Name.from_rfc4514_string(f"CN={self._name}"),
            subject_name=x509.Name.from_rfc4514_string(f"CN={name}"),
            public_key=key.public_key(),
            serial_number=x509.random_serial_number(),
            not_valid_before=now - day,
            not_valid_after=now + day,
        )
        own_id = x509.SubjectKeyIdentifier.from_public_key(key.public_key())
        issuers_id = x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key())
        for extension, critical in (*extensions, (own_id, False), (issuers_id, False)):
            certificate = certificate.add_extension(extension, critical)
        cert_path, key_path = self._folder / f"{name}.crt", self._folder / f"{name}.key"
        cert_path.write_bytes(certificate.sign(self._key, hashes.SHA256()).public_bytes(PEM))
        key_path.write_bytes(key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()))
        return str(cert_path), str(key_path)
