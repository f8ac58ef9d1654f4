"""An image file's bytes as the upright RGB picture that a viewer shows."""

import io

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from mercer.features.sources import IMAGE_SUFFIXES


def decode_image(content: bytes, name: str, *, as_stored: bool = False) -> Image.Image:
    """Transparent parts become white, and 16-bit greys are scaled, where Pillow would clip them.

    `as_stored` gives Pillow's plain conversion to RGB instead, with no rotation either.
    """
    # Whatever a file's contents claim, only these decoders run: PostScript's starts a program.
    known = Image.registered_extensions()
    formats = sorted({known[suffix] for suffix in IMAGE_SUFFIXES if suffix in known})
    try:
        stored = Image.open(io.BytesIO(content), formats=formats)
        if as_stored:
            return stored.convert("RGB")
        image = ImageOps.exif_transpose(stored)
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        reason = "its format is unknown" if isinstance(error, UnidentifiedImageError) else error
        raise ValueError(f"cannot read the image {name} ({reason}); mend or remove it") from error
    if image.mode in ("I", "F") or image.mode.startswith("I;"):
        levels = np.asarray(image)
        if image.mode == "F" or levels.min() < 0 or levels.max() > 65535:
            raise ValueError(f"the image {name} has no fixed range; save it with 8 or 16 bits")
        image = Image.fromarray((levels >> 8).astype(np.uint8))
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    return image.convert("RGB")
