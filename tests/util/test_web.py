"""Which certificates an https address is checked against."""

import ssl
import sys

import pytest
import trustme

from tests.support.server import serving
from yolocl.util import web


@pytest.fixture
def authority(tmp_path, monkeypatch):
    """One that nobody trusts yet, for a Python that has no certificates of its own, as python.org's on macOS."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "absent.pem"))
    monkeypatch.setenv("SSL_CERT_DIR", str(tmp_path / "absent"))
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "authority.pem")
    return authority


def fetch(certificate):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    certificate.configure_cert(context)
    with serving(context) as server:
        server.routes["/file"] = b"content"
        with web.open_url(f"{server.url}/file") as response:
            return response.read()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux's store is a file that a test can stand in for")
def test_the_systems_store_is_used(authority, tmp_path, monkeypatch):
    monkeypatch.setattr("truststore._openssl._CA_FILE_CANDIDATES", [str(tmp_path / "authority.pem")])
    assert fetch(authority.issue_cert("127.0.0.1")) == b"content"


def test_a_named_file_is_trusted_and_nothing_else(authority, tmp_path, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "authority.pem"))
    assert fetch(authority.issue_cert("127.0.0.1")) == b"content"
    for certificate in (authority.issue_cert("other.example"), trustme.CA().issue_cert("127.0.0.1")):
        with pytest.raises(web.FAILURES) as failure:
            fetch(certificate)
        assert isinstance(failure.value.reason, ssl.SSLCertVerificationError)
