import configparser
import socket

import pytest

from tests.support.conformance import REPOSITORY
from yolocl.server.guard import is_own_host


@pytest.mark.parametrize(
    ("header", "on_loopback", "on_a_network"),
    [
        ("localhost:8080", True, True),
        ("127.0.0.1", True, True),
        ("[::1]:9", True, True),
        ("Given.Example.:80", True, True),
        ("192.0.2.7:8080", False, True),
        ("shed.local", False, True),
        ("other.example", False, False),
        ("localhost.other.example", False, False),
        ("127.0.0.1.other.example", False, False),
        ("localhost:80@other.example", False, False),
        ("", False, False),
    ],
)
def test_host_names(monkeypatch, header, on_loopback, on_a_network):
    monkeypatch.setattr(socket, "gethostname", lambda: "Shed")
    assert [is_own_host(header, "given.example", loopback) for loopback in (True, False)] == [on_loopback, on_a_network]


def test_the_page_is_packed():
    setup = configparser.ConfigParser(interpolation=None)
    setup.read(REPOSITORY / "setup.cfg", encoding="utf-8")
    folder = REPOSITORY / "yolocl/server"
    packed = {path for kind in setup["options.package_data"]["yolocl.server"].split(", ") for path in folder.glob(kind)}
    assert packed == set(folder.glob("*.*")) - set(folder.glob("*.py"))
