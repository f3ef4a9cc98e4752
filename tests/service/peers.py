"""Real servers and keys for the tests to talk to, all on loopback."""

import asyncio
import socket
import threading
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from email import message_from_bytes, policy
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import cycle

from aiosmtpd.controller import Controller
from asn1crypto import keys, tsp
from asn1crypto import x509 as asn1_x509
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import (
    BestAvailableEncryption,
    Encoding,
    NoEncryption,
    PrivateFormat,
    pkcs12,
)
from pyhanko.sign.timestamps import DummyTimeStamper


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        return taken.getsockname()[1]


class Mailbox:
    def __init__(self, **options):
        self.mails, self.is_down, self.unknown = [], False, set()
        self._server = Controller(
            self, hostname="127.0.0.1", port=free_port(), ready_timeout=600, **options
        )
        self.settings = {
            "SENDS_MAIL": True,
            "EMAIL_HOST": "127.0.0.1",
            "EMAIL_PORT": self._server.port,
        }
        self.environment = {
            "VESTIGE_MAIL_URL": f"smtp://127.0.0.1:{self._server.port}",
            "VESTIGE_MAIL_FROM": "privacy@example.org",
        }

    def __enter__(self):
        self._server.start()
        return self

    def __exit__(self, *error):
        self._server.stop()

    async def handle_RCPT(self, server, session, envelope, address, options):  # noqa: N802
        if address in self.unknown:
            return f"550 No such user as {address}"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):  # noqa: N802
        if self.is_down:
            return "451 Try again later"
        mail = message_from_bytes(envelope.content, policy=policy.default)
        mail.recipients = envelope.rcpt_tos
        self.mails.append(mail)
        return "250 OK"

    def to(self, address):
        return [mail.get_content() for mail in self.mails if mail.recipients == [address]]


class Identity:
    """A key and its certificate. Without an issuer it is a root."""

    def __init__(self, name, issuer=None, *, is_authority=False, stamps=False, key=None, days=30):
        self.key, self.issuer = key or rsa.generate_private_key(65537, 2048), issuer
        subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
        is_authority, now = is_authority or issuer is None, datetime.now(UTC)
        usage = x509.KeyUsage(
            not is_authority, *[False] * 4, is_authority, is_authority, False, False
        )
        builder = (
            x509.CertificateBuilder()
            .subject_name(subject)
            .issuer_name(issuer.certificate.subject if issuer else subject)
            .public_key(self.key.public_key())
            .serial_number(x509.random_serial_number())
            .not_valid_before(now - timedelta(days=30))
            .not_valid_after(now + timedelta(days=days))
            .add_extension(x509.BasicConstraints(is_authority, None), critical=True)
            .add_extension(usage, critical=True)
        )
        if stamps:
            purpose = x509.ExtendedKeyUsage([x509.ExtendedKeyUsageOID.TIME_STAMPING])
            builder = builder.add_extension(purpose, critical=True)
        if name == "localhost":
            builder = builder.add_extension(
                x509.SubjectAlternativeName([x509.DNSName(name)]), False
            )
        self.certificate = builder.sign((issuer or self).key, hashes.SHA256())
        self.pem = self.certificate.public_bytes(Encoding.PEM)
        self.der = self.certificate.public_bytes(Encoding.DER)
        self.key_pem = self.key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
        self.key_der = self.key.private_bytes(Encoding.DER, PrivateFormat.PKCS8, NoEncryption())

    def saved(self, path, password):
        chain, lock = [self.issuer.certificate], BestAvailableEncryption(password.encode())
        path.write_bytes(
            pkcs12.serialize_key_and_certificates(None, self.key, self.certificate, chain, lock)
        )
        return str(path)


@contextmanager
def timestamp_authority(*identities):
    """Its signing units take turns."""
    units = cycle(
        DummyTimeStamper(asn1_x509.Certificate.load(i.der), keys.PrivateKeyInfo.load(i.key_der))
        for i in identities
    )

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            asked = tsp.TimeStampReq.load(self.rfile.read(int(self.headers["Content-Length"])))
            reply = asyncio.run(next(units).async_request_tsa_response(asked))
            self.send_response(200)
            self.send_header("Content-Type", "application/timestamp-reply")
            self.end_headers()
            self.wfile.write(reply.dump())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/"
        finally:
            server.shutdown()
