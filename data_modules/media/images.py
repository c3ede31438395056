"""Reading and resizing still images."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import cv2
import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError
from PIL.GifImagePlugin import GifImageFile
from pillow_heif import register_heif_opener

from data_modules.errors import UnreadableError
from data_modules.media.containers import (
    TRUNCATED,
    Source,
    ends_in_zeros,
    is_truncated,
    open_source,
)

MAX_PIXELS = 80_000_000
FORMATS = ("JPEG", "PNG", "BMP", "WEBP", "TIFF", "AVIF", "HEIF", "GIF", "JPEG2000", "PPM")
UNCOMPRESSED = ("BMP", "TIFF", "PPM")
DAMAGE = (OSError, EOFError, RuntimeError, SyntaxError, ValueError)

register_heif_opener()
# Work is spread over files, not inside OpenCV, whose thread pool does not survive a fork.
cv2.setNumThreads(0)


def holds_image(source: Source) -> bool:
    """By its content, whatever its extension. An animated GIF or a stream of JPEGs is a video."""
    with _image_errors(source), suppress(UnidentifiedImageError), open_source(source) as file:
        image = Image.open(file, formats=FORMATS)
        # A photo may be followed by its depth map or preview, but then it has a camera's tags.
        if image.format == "JPEG" and not image.info.keys() & {"exif", "xmp"}:
            return not re.search(rb"\xff\xd9\0*\xff\xd8\xff", file.read(2**24))
        return not (isinstance(image, GifImageFile) and image.is_animated)
    return False


def read_image(source: Source) -> np.ndarray:
    """An (H, W, 3) uint8 RGB image, turned as its EXIF tag says."""
    with _image_errors(source), open_source(source) as file:
        stored = Image.open(file, formats=FORMATS)
        check_size(*stored.size)
        if stored.format not in UNCOMPRESSED and ends_in_zeros(source):
            _require_only_padding(source)
        return pixels_of(stored, source)


def pixels_of(stored: Image.Image, source: Source = b"") -> np.ndarray:
    """The same for an image that Pillow has opened. It is left as it is."""
    with _image_errors(source):
        check_size(*stored.size)
        image = ImageOps.exif_transpose(stored)
        if image.mode == "F" or (image.mode == "I" and stored.format != "PPM"):
            raise UnreadableError("32-bit pixels have no known range; save it with 8 or 16 bits")
        if image.mode.startswith("I"):  # Pillow would clip 16 bits to 255, not scale them.
            image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
        image.info.pop("transparency", None)  # Ignored as alpha is, and without Pillow's warning.
        return np.array(image.convert("RGB"))


def _require_only_padding(source: Source) -> None:
    """Decoders would make up pixels from the zeros of an unfinished download."""
    try:
        with open_source(source) as file:
            Image.open(io.BytesIO(file.read().rstrip(b"\0")), formats=FORMATS).load()
    except DAMAGE as error:
        raise UnreadableError(TRUNCATED) from error


def check_size(width: float, height: float) -> None:
    if width * height > MAX_PIXELS:
        raise _too_large(f"{width:.0f}×{height:.0f}")


def _too_large(what: str) -> UnreadableError:
    return UnreadableError(f"{what} is over {MAX_PIXELS:,} pixels a frame; scale it down")


def resize(image: np.ndarray, width: int, height: int) -> np.ndarray:
    """Resize by area when shrinking, so that fine patterns do not alias."""
    shrinks = width <= image.shape[1] and height <= image.shape[0]
    method = cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR
    return cv2.resize(image, (width, height), interpolation=method)


def halve_towards(image: np.ndarray, side: float) -> np.ndarray:
    """Halve while the short side stays at least `side`. Other ratios cost several times more."""
    while min(image.shape[:2]) >= 2 * side:
        # At a ratio of two this is the area average, and it stays fast when a side is odd.
        half = (image.shape[1] // 2, image.shape[0] // 2)
        image = cv2.resize(image, half, interpolation=cv2.INTER_LINEAR)
    return image


@contextmanager
def _image_errors(source: Source) -> Iterator[None]:
    try:
        yield
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise _too_large("the image") from error
    except DAMAGE as error:
        cause = getattr(error, "strerror", None) or (TRUNCATED if is_truncated(source) else error)
        raise UnreadableError(str(cause).strip()) from error
