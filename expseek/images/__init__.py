"""Images, each stored once: upright at full size for code, and scaled down for the model."""

from expseek.images.decoding import EXTENSIONS, MAX_MB, read_image_file, thumbnail
from expseek.images.store import REFERENCE, HeldImages, ImageStore

__all__ = [
    "EXTENSIONS",
    "MAX_MB",
    "REFERENCE",
    "HeldImages",
    "ImageStore",
    "read_image_file",
    "thumbnail",
]
