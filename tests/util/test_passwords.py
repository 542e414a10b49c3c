import pytest

from yolocl.errors import InputError
from yolocl.pipeline.sources import find_sources
from yolocl.util.passwords import hide_passwords


@pytest.mark.parametrize("password", ["secret", "sec@ret", "12/secret", "a#?secret", "a secret\n"])
def test_a_login_goes_whatever_it_holds(password):
    assert hide_passwords(f"rtsp://me:{password}@camera:554/a?b=1") == "rtsp://camera:554/a?b=1"


def test_parameters():
    assert hide_passwords("rtsp://c/user=me&password=secret&n=1") == "rtsp://c/user=me&password=***&n=1"
    assert hide_passwords("key=a@2x.mp4") == "key=a@2x.mp4"


def test_the_addresses_of_detect():
    urls = ["http://127.0.0.1:1/a@2x.jpg?token=secret", "http://me:secret/x@127.0.0.1:1/a.jpg"]
    plain, unescaped = find_sources(urls, pytest.fail)
    assert (plain.label, unescaped.label) == ("http://127.0.0.1:1/a@2x.jpg?token=***", "http://127.0.0.1:1/a.jpg")
    with pytest.raises(InputError, match=r"^http://127.0.0.1:1/a.jpg: in a password, write"):
        unescaped.read()
