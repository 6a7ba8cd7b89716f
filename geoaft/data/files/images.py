"""A folder of images, laid out as [split/][parent/]class/image."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from io import BytesIO

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from geoaft.data.building import labelled
from geoaft.data.duplicates import fingerprint
from geoaft.data.files import limits, naming
from geoaft.data.kinds import Labelled
from geoaft.errors import InputError

_FORMATS = ("PNG", "JPEG", "WEBP", "TIFF", "BMP", "GIF", "PPM")


def from_images(files: Mapping[str, bytes], sha256: str, strict: bool) -> Labelled:
    paths = list(files)
    folders = [path.split("/")[:-1] for path in paths]
    assigned = None
    if all(len(own) > 1 and own[0].casefold() in naming.SPLITS for own in folders):
        assigned = naming.splits([own.pop(0) for own in folders], paths.__getitem__)
    for path, own in zip(paths, folders, strict=True):
        if len(own) != len(folders[0]) or len(own) > 2:
            raise InputError(
                f"{path} is out of place (the first image is {paths[0]}); lay out every image as "
                "class/image, or as parent/class/image, perhaps within train, validation and test"
            )
    classes = naming.names(["/".join(own) for own in folders], paths.__getitem__, "class", strict)
    parent_of = {name: name.partition("/")[0] for name in classes}
    pixels, originals = _stack(files)
    data = labelled(
        "images",
        pixels,
        classes,
        sha256=sha256,
        assigned=assigned,
        parent_of=parent_of if len(folders[0]) == 2 else None,
    )
    return replace(data, originals=originals)


def _stack(files: Mapping[str, bytes]) -> tuple[NDArray[np.uint8], tuple[str, ...]]:
    """One array, as wide and as high as the largest image within the limit. Grey if all are.

    With it, a hash of each image that the others do not affect.
    """
    sizes, grey = [], True
    for name, content in files.items():
        with _opened(name, content) as image:
            turned = image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
            sizes.append(image.size[::-1] if turned else image.size)
            grey &= Image.getmodebase(image.mode) == "L"
    width, height = np.max(sizes, axis=0).clip(max=limits.SIDE).tolist()
    shape = (len(files), height, width, *(() if grey else (3,)))
    limits.refuse_over(limits.ARRAY_BYTES, int(np.prod(shape)), "bytes of pixels")
    pixels, originals = np.empty(shape, np.uint8), []
    for n, (name, content) in enumerate(files.items()):
        with _opened(name, content) as image:
            shown = _as_shown(image)
            originals.append(fingerprint(shown.convert("RGB").tobytes()))
            flat = shown.convert("L" if grey else "RGB")
            pixels[n] = flat.resize((width, height), Image.Resampling.BICUBIC)
    return pixels, tuple(originals)


def _as_shown(image: Image.Image) -> Image.Image:
    """Upright, in 8 bits, and on white where it is transparent."""
    if image.mode in ("I", "F"):
        raise ValueError("32-bit pixels have no fixed range")
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I;16"):  # Pillow would clip these, not scale them
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if not image.has_transparency_data:
        return image
    return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))


@contextmanager
def _opened(name: str, content: bytes) -> Iterator[Image.Image]:
    try:
        with Image.open(BytesIO(content), formats=_FORMATS) as image:
            yield image
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        cause = "its format is unknown" if type(error) is UnidentifiedImageError else error
        raise InputError(
            f"{name} cannot be read as an image ({cause}); save it as PNG or JPEG, or remove it"
        ) from None
