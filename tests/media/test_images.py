import io
import random
import struct
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image, TiffImagePlugin

from yolocl.errors import InputError
from yolocl.media import images
from yolocl.media.headers import find_format
from yolocl.media.images import as_frame, decode_image
from yolocl.util.paths import data_folder

SAMPLE = data_folder("samples") / "coffee.jpg"
BGR = cv2.resize(cv2.imread(str(SAMPLE)), (60, 40), interpolation=cv2.INTER_AREA)
PICTURE = Image.fromarray(BGR[:, :, ::-1].copy())


def saved(picture, format_, **options):
    file = io.BytesIO()
    picture.save(file, format_, **options)
    return file.getvalue()


def difference(got, want):
    assert got.shape == want.shape
    return np.abs(got.astype(int) - want).mean()


FILES = {
    "jpeg": saved(PICTURE, "JPEG", quality=98, subsampling=0),
    "progressive": saved(PICTURE, "JPEG", quality=98, subsampling=0, progressive=True),
    "png": saved(PICTURE, "PNG"),
    "webp": saved(PICTURE, "WEBP", quality=100),
    "lossless-webp": saved(PICTURE, "WEBP", lossless=True),
    "extended-webp": saved(PICTURE, "WEBP", lossless=True, xmp=b"<x/>"),
    "tiff": saved(PICTURE, "TIFF"),
    "bigtiff": saved(PICTURE, "TIFF", big_tiff=True),
    "bmp": saved(PICTURE, "BMP"),
    "gif": saved(PICTURE, "GIF"),
    "jpeg2000": saved(PICTURE, "JPEG2000"),
    "ppm": saved(PICTURE, "PPM"),
    "avif": saved(PICTURE, "AVIF", quality=100, subsampling="4:4:4"),
    "lzma-tiff": saved(PICTURE, "TIFF", compression="lzma"),
    "zstd-tiff": saved(PICTURE, "TIFF", compression="zstd"),
}


@pytest.mark.parametrize(("channels", "flag"), [(3, cv2.IMREAD_COLOR), (1, cv2.IMREAD_GRAYSCALE)])
def test_jpeg_pixels_are_imreads(channels, flag):
    assert np.array_equal(as_frame(SAMPLE, channels), np.atleast_3d(cv2.imread(str(SAMPLE), flag)))


@pytest.mark.parametrize("kind", FILES)
def test_each_format_under_any_name(tmp_path, kind):
    path = tmp_path / "фото 猫, 'a'.png"
    path.write_bytes(FILES[kind])
    assert difference(as_frame(str(path), 3), BGR) < 5
    assert as_frame(path, 1).shape == (40, 60, 1)
    assert find_format(FILES[kind]).read_header(FILES[kind])[:2] == (60, 40)


@pytest.mark.parametrize("kind", FILES)
def test_a_truncated_file_is_an_error(kind):
    for length in (20, 40, len(FILES[kind]) // 2, len(FILES[kind]) * 9 // 10):
        with pytest.raises(InputError, match=r"^x: "):
            decode_image(FILES[kind][:length], "x", 3)


@pytest.mark.parametrize("channels", [1, 3])
def test_an_early_end_marker_is_told_from_a_picture_that_is_really_grey(capfd, channels):
    grey = cv2.imencode(".jpg", np.full_like(BGR, 128))[1].tobytes()
    assert (decode_image(grey, "x", channels) == 128).all()
    assert capfd.readouterr().err == ""
    with pytest.raises(InputError, match="cut short"):
        decode_image(FILES["jpeg"][:-1000] + b"\xff\xd9", "x", channels)


def test_a_thumbnails_end_marker_does_not_hide_truncation():
    data = saved(PICTURE, "JPEG", comment=saved(PICTURE.resize((8, 8)), "JPEG"))
    assert decode_image(data + b"a phone's trailer", "x", 3).shape == BGR.shape
    with pytest.raises(InputError, match="cut short"):
        decode_image(data[:-200], "x", 3)


@pytest.mark.parametrize("kind", FILES)
def test_damaged_headers_give_a_frame_or_an_input_error(monkeypatch, kind):
    monkeypatch.setattr(images, "MAX_PIXELS", 100_000)
    rng = random.Random(kind)
    for _ in range(100):
        data = bytearray(FILES[kind])
        for _ in range(3):
            data[rng.randrange(200)] = rng.choice([0, 255, rng.randrange(256)])
        try:
            assert decode_image(bytes(data), "x", 3).size <= 3 * 100_000
        except InputError as error:
            assert str(error).startswith("x: ")


UPRIGHT = {
    2: np.fliplr(BGR),
    3: np.rot90(BGR, 2),
    4: np.flipud(BGR),
    5: BGR.transpose(1, 0, 2),
    6: np.rot90(BGR, -1),
    7: np.rot90(BGR, 2).transpose(1, 0, 2),
    8: np.rot90(BGR),
}


@pytest.mark.parametrize("format_", ["JPEG", "PNG", "TIFF", "WEBP"])
@pytest.mark.parametrize("orientation", UPRIGHT)
def test_exif_rotation(format_, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    data = saved(PICTURE, format_, exif=exif, **({} if format_ == "TIFF" else {"quality": 100}))
    assert difference(decode_image(data, "x", 3), UPRIGHT[orientation]) < 5


@pytest.mark.parametrize(
    ("mode", "format_"),
    [(mode, "PNG") for mode in ("1", "L", "LA", "P", "RGBA")]
    + [(mode, "TIFF") for mode in ("L", "P", "RGBA", "CMYK")]
    + [("L", "JPEG"), ("CMYK", "JPEG"), ("P", "BMP")],
)
def test_colour_modes(mode, format_):
    picture = PICTURE.convert(mode)
    data = saved(picture, format_, **({"quality": 100} if format_ == "JPEG" else {}))
    assert difference(decode_image(data, "x", 3), np.asarray(picture.convert("RGB"))[:, :, ::-1]) < 3
    assert difference(decode_image(data, "x", 1)[:, :, 0], np.asarray(picture.convert("L"))) < 3


@pytest.mark.parametrize("suffix", [".png", ".tif", ".ppm"])
def test_16_bits_are_scaled(suffix):
    data = cv2.imencode(suffix, BGR.astype(np.uint16) * 256 + 100)[1].tobytes()
    assert difference(decode_image(data, "x", 3), BGR) < 1


@pytest.mark.parametrize(
    "data",
    [
        b"P5 2 1 15\n\x0f\x03",
        b"P5 # 10 bits\n2 1 1023\n\x03\xff\x00\xcd",
        b"P2 2 1 15\n15 3\n",
        b"P2 2 1 500 500 100\n",
    ],
)
def test_netpbm_is_scaled_by_its_own_range(data):
    assert decode_image(data, "x", 1).ravel().tolist() == [255, 51]


@pytest.mark.parametrize("shape", [(1, 1, 3), (1, 100_000, 3), (100_000, 1, 3)])
def test_extreme_shapes(shape):
    frame = np.full(shape, 7, np.uint8)
    assert images.writable_suffix(frame, ".tif") == (".jpg" if shape[:2] == (1, 1) else ".png")
    assert np.array_equal(decode_image(images.encode_image(frame, ".png"), "x", 3), frame)


@pytest.mark.parametrize(
    ("size", "message"), [((50_000, 50_000), "50000x50000 is over the limit"), ((2_000_000, 1), "a side over")]
)
def test_limits_are_checked_before_decoding(monkeypatch, size, message):
    monkeypatch.setitem(sys.modules, "cv2", None)
    with pytest.raises(InputError, match=message):
        decode_image(FILES["png"][:16] + struct.pack(">II", *size) + FILES["png"][24:], "x", 3)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "is empty"),
        (b"\n<!DOCTYPE html><html>", "HTML page"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        (b"\0\0\0\x18ftypheic", "HEIC file is cut short"),
        (b"\0\0\0\x18ftypmp42", "a video"),
        (b"BMW parts list, 2019 edition", "not an image"),
        (saved(PICTURE.convert("F"), "TIFF"), "over 16 bits"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_files_are_named_for_what_they_are(tmp_path, data, message):
    (tmp_path / "a.jpg").write_bytes(data)
    with pytest.raises(InputError, match=rf"a\.jpg: .*{message}"):
        as_frame(tmp_path / "a.jpg", 3)


def test_paths_that_are_not_files(tmp_path):
    for path, message in ((tmp_path / "gone.jpg", "No such file"), (tmp_path, "a folder"), ("a\0", "file name")):
        with pytest.raises(InputError, match=message):
            as_frame(path, 3)


def test_an_address_is_named_as_one_without_its_password():
    with pytest.raises(InputError, match=r"^http://127\.0\.0\.1/a\.jpg: this is an address"):
        as_frame("http://me:secret@127.0.0.1/a.jpg", 3)


def test_a_right_array_costs_neither_a_copy_nor_opencv(monkeypatch):
    monkeypatch.setitem(sys.modules, "cv2", None)
    read_only = np.frombuffer(BGR.tobytes(), np.uint8).reshape(BGR.shape)
    assert as_frame(read_only, 3) is read_only
    grey = BGR[:, :, 0].copy()
    assert np.shares_memory(as_frame(grey, 1), grey)


@pytest.mark.parametrize(
    "view", [BGR[::2, 3:20], BGR[::-1, :, ::-1], np.asfortranarray(BGR), np.broadcast_to(BGR[:1], BGR.shape)]
)
def test_strided_arrays(view):
    frame = as_frame(view, 3)
    assert frame.flags.c_contiguous
    assert np.array_equal(frame, view)


def test_channels_are_converted():
    grey, bgra = cv2.cvtColor(BGR, cv2.COLOR_BGR2GRAY), np.dstack([BGR, BGR[:, :, 0]])
    assert np.array_equal(as_frame(bgra, 3), BGR)
    assert np.array_equal(as_frame(grey, 3), np.dstack([grey] * 3))
    for array in (BGR, bgra, grey):
        assert np.array_equal(as_frame(array, 1), grey[:, :, None])


@pytest.mark.parametrize(
    ("image", "message"),
    [
        (BGR / 255, "not float64.*detect_tensor"),
        (BGR.astype(np.uint16), "not uint16"),
        (BGR.transpose(2, 0, 1), r"not \[3, 40, 60\]"),
        (BGR[None], r"not \[1, 40, 60, 3\]"),
        (BGR[:0], "no pixels"),
        (np.broadcast_to(np.uint8(0), (10**6, 10**6, 3)), "over the limit"),
        (None, "not NoneType"),
        ([BGR], "not list. For several images, use detect_batch"),
        (PICTURE.convert("F"), "not the mode F"),
    ],
)
def test_unusable_arrays(image, message):
    with pytest.raises(InputError, match=message):
        as_frame(image, 3)


def test_a_webp_whose_exif_has_jpegs_prefix():
    exif = Image.Exif()
    exif[274] = 6
    data = saved(PICTURE, "WEBP", lossless=True, exif=exif)
    start, chunk = data.index(b"EXIF"), exif.tobytes()
    assert chunk.startswith(b"Exif\0\0")
    body = data[8:start] + b"EXIF" + struct.pack("<I", len(chunk)) + chunk
    assert np.array_equal(decode_image(b"RIFF" + struct.pack("<I", len(body)) + body, "x", 3), UPRIGHT[6])


def tiff_of(strip, **tags):
    """2x1 pixels of 8-bit grey, unless the tags say otherwise."""
    usual = {"IMAGEWIDTH": 2, "IMAGELENGTH": 1, "BITSPERSAMPLE": 8, "PHOTOMETRIC_INTERPRETATION": 1, "STRIPOFFSETS": 0}
    directory = TiffImagePlugin.ImageFileDirectory_v2()
    for name, value in (usual | {"STRIPBYTECOUNTS": len(strip)} | tags).items():
        directory[getattr(TiffImagePlugin, name)] = value
    return b"II*\0\x08\0\0\0" + directory.tobytes(8) + strip


def test_tiffs_that_opencv_lacks_are_read_or_refused_for_their_true_cause():
    assert decode_image(tiff_of(b"\xf3", BITSPERSAMPLE=4), "x", 1).ravel().tolist() == [255, 51]
    five = {"SAMPLESPERPIXEL": 5, "BITSPERSAMPLE": (8,) * 5}
    colour = tiff_of(bytes(range(10)), PHOTOMETRIC_INTERPRETATION=2, EXTRASAMPLES=(0, 0), **five)
    assert decode_image(colour, "x", 3).tolist() == [[[2, 1, 0], [7, 6, 5]]]
    with pytest.raises(InputError, match="has 5 bands"):
        decode_image(tiff_of(bytes(10), EXTRASAMPLES=(0,) * 4, **five), "x", 3)
    with pytest.raises(InputError, match="compressed with JPEG 2000"):
        decode_image(tiff_of(saved(Image.new("L", (2, 1), 99), "JPEG2000"), COMPRESSION=34712), "x", 3)


def test_heic_is_read_through_its_extra(monkeypatch):
    """The file is the sample photograph at 60x40, stored on its side as a phone stores it."""
    path = Path(__file__).with_name("coffee.heic")
    assert difference(as_frame(path, 3), UPRIGHT[6]) < 5
    monkeypatch.setitem(sys.modules, "pi_heif", None)
    with pytest.raises(InputError, match=r"HEIC needs an extra.*\[heic\]"):
        as_frame(path, 3)


def test_bytes_files_and_pil_images_are_the_file(tmp_path):
    exif = Image.Exif()
    exif[274] = 6
    data = saved(PICTURE, "PNG", exif=exif)
    for image in (data, bytearray(data), memoryview(data), io.BytesIO(data), Image.open(io.BytesIO(data))):
        assert np.array_equal(as_frame(image, 3), UPRIGHT[6])
    with pytest.raises(InputError, match="binary mode"):
        as_frame(io.StringIO("text"), 3)
    with SAMPLE.open() as as_text, pytest.raises(InputError, match="binary mode"):
        as_frame(as_text, 3)


def test_a_bmp_with_bit_fields_that_pillow_refuses():
    info = struct.pack("<IiiHHII16x4I52x", 108, 4, -4, 1, 32, 3, 64, 0xFF, 0xFF00, 0xFF0000, 0)
    data = b"BM" + struct.pack("<III", 186, 0, 122) + info + bytes(range(64))
    assert np.array_equal(decode_image(data, "it", 3), cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR))
