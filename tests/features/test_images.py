import io

import numpy as np
import pytest
from PIL import Image

from mercer.features.images import decode_image

GREYS = np.arange(0, 240, 20, dtype=np.uint8).reshape(3, 4)


def encoded(image, format="png", **options):
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


def pixels(content):
    return np.asarray(decode_image(content, "a.png"))


@pytest.mark.parametrize("mode", ["L", "LA", "P", "RGB", "RGBA", "CMYK"])
def test_every_mode_gives_the_same_rgb(mode):
    content = encoded(Image.fromarray(GREYS).convert(mode), "tiff")
    np.testing.assert_array_equal(pixels(content), np.dstack([GREYS] * 3))


def test_sixteen_bits_are_scaled_and_not_clipped():
    content = encoded(Image.fromarray(GREYS.astype(np.uint16) * 257))
    np.testing.assert_array_equal(pixels(content)[..., 0], GREYS)


def test_colours_hidden_by_transparency_become_white():
    assert (pixels(encoded(Image.new("RGBA", (2, 2), (200, 0, 0, 0)))) == 255).all()


def test_exif_rotation_is_applied():
    exif = Image.Exif()
    exif[0x0112] = 6
    content = encoded(Image.fromarray(np.rot90(GREYS)), exif=exif)
    np.testing.assert_array_equal(pixels(content)[..., 0], GREYS)


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"words",
        encoded(Image.effect_noise((64, 64), 50))[:-500],
        encoded(Image.fromarray(GREYS), "eps"),
        encoded(Image.fromarray(GREYS).convert("F"), "tiff"),
    ],
    ids=["empty", "text", "cut", "postscript", "floats"],
)
def test_an_unreadable_image_is_named(content):
    with pytest.raises(ValueError, match=r"the image a\.png"):
        pixels(content)
