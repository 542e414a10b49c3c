import pytest

from yolocl.server.forms import parse_form

KIND = 'Multipart/Form-Data; boundary="b"'


def form(*parts):
    return b"".join(b"--b\r\n%s\r\n\r\n%s\r\n" % part for part in parts) + b"--b--\r\n"


def test_a_file_stays_bytes_and_a_field_is_text():
    file = b"\xff\r\n--\r\n--bb\r\n" * 100_000
    body = form(
        (b"Content-Type: image/jpeg\r\ncontent-disposition: form-data; name=image; filename=a.jpg", file),  # as .NET
        (b'Content-Disposition: form-data; name="api_key"\r\nContent-Type: text/plain', "é".encode()),
        (b'Content-Disposition: form-data; name="min_confidence"', b""),
    )
    assert parse_form(KIND, body) == {"image": file, "api_key": "é", "min_confidence": ""}


def test_other_bodies():
    assert parse_form("application/x-www-form-urlencoded", b"api_key=%C3%A9+a") == {"api_key": "é a"}
    assert parse_form("", b"api_key=a") == {}


@pytest.mark.parametrize(
    ("kind", "body", "cause"),
    [
        ("multipart/form-data", b"", "no boundary"),
        (KIND, form((b"Content-Type: text/plain", b"a")), "no name"),
        (KIND, form(*[(b"Content-Disposition: form-data; name=a", b"a")] * 33), "more than 32"),
    ],
)
def test_malformed(kind, body, cause):
    with pytest.raises(ValueError, match=cause):
        parse_form(kind, body)
