"""Neither the broker nor the mail server gets a password before it has proved who it is."""

import socket
import ssl
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from aiosmtpd.smtp import AuthResult
from django.test import override_settings

from tests.service.peers import Identity, Mailbox
from vestige.core import environment
from vestige.core.mail import try_to_send
from vestige.jobs.queue import connected

ROOT = Identity("Root")
SERVERS = {
    "genuine": Identity("localhost", ROOT),
    "of another name": Identity("mail.example.org", ROOT),
    "self-signed": Identity("localhost"),
}


@pytest.fixture
def context(server, tmp_path, monkeypatch):
    (root := tmp_path / "root.pem").write_bytes(ROOT.pem)
    monkeypatch.setenv("SSL_CERT_FILE", str(root))
    (own := tmp_path / "own.pem").write_bytes(SERVERS[server].pem + SERVERS[server].key_pem)
    (context := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(own)
    return context


def first_words(listener, context):
    with listener, suppress(OSError), context.wrap_socket(listener.accept()[0], True) as caller:
        listener.close()
        return caller.recv(100)
    return b""


@pytest.mark.parametrize("scheme", ["rediss", "amqps"])
@pytest.mark.parametrize("server", SERVERS)
def test_only_the_genuine_broker_hears_anything(scheme, server, context):
    (listener := socket.create_server(("127.0.0.1", 0))).settimeout(600)
    url = f"{scheme}://user:secret@localhost:{listener.getsockname()[1]}/0"
    with ThreadPoolExecutor(1) as pool, override_settings(BROKER_URL=url):
        heard = pool.submit(first_words, listener, context)
        # This server is no broker, so even the genuine one's call fails after the handshake.
        with suppress(Exception), connected() as connection:
            connection.ensure_connection(max_retries=0)

    assert bool(heard.result()) == (server == "genuine")


@pytest.mark.filterwarnings("ignore:.*(AUTH|login_data)")
@pytest.mark.parametrize("scheme", ["smtp+starttls", "smtps"])
@pytest.mark.parametrize("server", SERVERS)
def test_mail_goes_signed_in_and_encrypted_or_not_at_all(
    scheme, server, context, monkeypatch, caplog
):
    passwords = []

    def sign_in(server, session, envelope, mechanism, given):
        passwords.append(given.password)
        return AuthResult(success=given.password == b"p@ss/word", handled=False)

    def sent(password, to):
        address = f"{scheme}://office:{password}@localhost:{mailbox.settings['EMAIL_PORT']}"
        monkeypatch.setenv("VESTIGE_MAIL_URL", address)
        with override_settings(SENDS_MAIL=True, **environment.mail_server()):
            return try_to_send(to, "A subject", "Hello")

    monkeypatch.setenv("VESTIGE_MAIL_FROM", "privacy@example.org")
    options = {"ssl_context": context, "auth_require_tls": False}
    if scheme == "smtp+starttls":
        options = {"tls_context": context, "require_starttls": True}
    with Mailbox(authenticator=sign_in, auth_required=True, **options) as mailbox:
        mailbox.unknown.add("gone@example.org")
        assert sent("p%40ss%2Fword", "zoe@example.org") == (server == "genuine")
        assert not sent("wrong", "zoe@example.org")
        assert not sent("p%40ss%2Fword", "gone@example.org")

    assert len(mailbox.mails) == bool(passwords) == (server == "genuine")
    assert "@example.org" not in "".join(
        r.getMessage() for r in caplog.records if "vestige" in r.name
    )
