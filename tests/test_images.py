import struct
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image, ImageOps

from expseek import images
from expseek.errors import InputError, StoreError
from expseek.images import ImageStore
from tests.tools.pictures import decoded, drawing, encoded

PICTURE = drawing(1)


@pytest.fixture
def store(home):
    return ImageStore(home / "images")


def png_claiming(width, height):
    header = b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)
    real = encoded(PICTURE)
    return real[:12] + header + struct.pack(">I", zlib.crc32(header)) + real[33:]


def test_an_image_is_stored_once(store, home, tmp_path):
    assert not home.exists()
    data = encoded(PICTURE)
    (tmp_path / "copy.png").write_bytes(data)
    with ThreadPoolExecutor(8) as pool:
        [reference] = set(pool.map(lambda n: store.add(data, str(n)), range(8)))
    assert store.add_file("copy.png") == reference
    assert [path.name for path in store.folder.iterdir()] == [reference]
    assert ImageStore(store.folder).original(reference).read_bytes() == data
    assert decoded(store.data_url(reference)).tobytes() == PICTURE.tobytes()


def test_a_photo_is_upright_for_code_and_small_and_anonymous_for_the_model(store):
    exif = Image.Exif()
    exif[0x0112], exif[0x0110] = 6, "Camera"
    exif.get_ifd(0x8825)[1] = "N"
    photo = Image.new("RGB", (2000, 1500), "blue")
    photo.paste("red", (0, 0, 200, 200))
    reference = store.add(encoded(photo, "JPEG", exif=exif, comment="at home"), "photo.jpg")
    view = decoded(store.data_url(reference))
    assert (store.size(reference), view.size, view.format) == ((1500, 2000), (948, 1264), "JPEG")
    assert not {"exif", "comment"} & view.info.keys()
    with Image.open(store.original(reference)) as original:
        kept = original.getexif()
        assert (kept.get(0x0112), kept[0x0110], kept.get_ifd(0x8825)) == (None, "Camera", {1: "N"})
        for image in (original, view):
            assert image.getpixel((image.width - 9, 9)) == pytest.approx((255, 0, 0), abs=4)


@pytest.mark.parametrize("kind", ["PNG", "TIFF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation(store, tmp_path, kind, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    tagged = drawing(2, (40, 30))
    tagged.save(tmp_path / "turned", kind, exif=exif)
    tagged.info["exif"] = exif.tobytes()
    with Image.open(store.original(store.add_file("turned"))) as original:
        assert original.tobytes() == ImageOps.exif_transpose(tagged).tobytes()


@pytest.mark.parametrize(
    ("kind", "mode", "colour", "seen"),
    [
        ("JPEG", "CMYK", (0, 255, 255, 0), (255, 0, 0)),
        ("PNG", "RGBA", (0, 0, 0, 0), (255, 255, 255)),
        ("PNG", "RGBA", (255, 255, 255, 0), (255, 255, 255)),
        ("PNG", "LA", (0, 128), (127, 127, 127)),
        ("PNG", "I;16", 32896, (128, 128, 128)),
        ("TIFF", "I;16B", 32896, (128, 128, 128)),
        ("TIFF", "F", 0.5, (128, 128, 128)),
        ("TIFF", "LAB", (255, 128, 128), (255, 255, 255)),
        ("GIF", "P", (0, 128, 0), (0, 128, 0)),
        ("BMP", "1", 1, (255, 255, 255)),
        ("WEBP", "RGB", (0, 0, 255), (0, 0, 255)),
    ],
)
def test_formats_and_modes(store, kind, mode, colour, seen):
    reference = store.add(encoded(Image.new(mode, (9, 7), colour), kind), "a")
    assert store.size(reference) == (9, 7)
    assert decoded(store.data_url(reference)).getpixel((4, 4)) == pytest.approx(seen, abs=3)


@pytest.mark.parametrize(
    ("levels", "seen"),
    [
        (np.int32([0, 100, 300]), [0, 85, 255]),
        (np.int32([0, 100, 200]), [0, 100, 200]),
        (np.int32([1, 2, 4]) + 10**9, [0, 85, 255]),
        (np.int32([300, 300]), [255, 255]),
        (np.float32([-60, -40, 0, np.nan, np.inf]), [0, 85, 255, 0, 255]),
        (np.float32([np.nan]), [0]),
    ],
)
def test_levels_beyond_eight_bits_are_stretched(store, levels, seen):
    reference = store.add(encoded(Image.fromarray(levels[None]), "TIFF"), "a")
    assert list(decoded(store.data_url(reference)).convert("L").tobytes()) == seen


def test_a_large_image_is_stretched_as_a_whole(store):
    levels = np.float32([0, 1000, 3000]).repeat(700_000).reshape(-1, 1000)
    with Image.open(
        store.original(store.add(encoded(Image.fromarray(levels), "TIFF"), "a"))
    ) as kept:
        assert np.array_equal(kept, levels * 85 / 1000)


@pytest.mark.parametrize(("ink", "backdrop"), [(255, 128), (0, 255)])
def test_lettering_on_nothing_stays_visible(store, ink, backdrop):
    logo = Image.frombytes("LA", (2, 1), bytes([ink, 255, 0, 0]))
    view = decoded(store.data_url(store.add(encoded(logo), "logo.png")))
    assert list(view.convert("L").tobytes()) == [ink, backdrop]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "not a JPEG"),
        (b"<svg/>", "not a JPEG"),
        *((encoded(PICTURE, kind)[:700], "truncated") for kind in ("PNG", "JPEG", "WEBP", "BMP")),
        (png_claiming(30000, 30000), r"too large \(30000x30000"),
        (encoded(PICTURE, icc_profile=bytes(2**21)), "metadata is too large"),
    ],
    ids=range(8),
)
def test_a_bad_image_is_refused_by_name(store, data, cause):
    with pytest.raises(InputError, match=f"cat.png: .*{cause}"):
        store.add(data, "cat.png")
    assert not store.folder.exists()


def test_a_bad_file_is_refused_by_name(store, tmp_path):
    with (tmp_path / "huge.png").open("wb") as file:
        file.truncate(images.MAX_MB * 10**6 + 1)
    for name, cause in (("huge.png", "larger than"), ("no.png", "No such"), (".", "not a file")):
        with pytest.raises(InputError, match=f"{name}: .*{cause}"):
            store.add_file(name)


@pytest.mark.parametrize("reference", ["", "..", "../images", "*", "0" * 24 + "\n", "0" * 24])
def test_a_reference_never_names_a_path(store, reference):
    store.add(encoded(PICTURE), "a")
    for use in (store.original, store.data_url, store.size):
        with pytest.raises(InputError):
            use(reference)


def test_an_unusable_folder(store, home):
    home.write_text("")
    with pytest.raises(StoreError, match="--home"):
        store.add(encoded(PICTURE), "a")
