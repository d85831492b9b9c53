"""Pictures for the tests to store, serve and search for."""

import base64
import random
from io import BytesIO

from PIL import Image, ImageDraw


def drawing(seed, size=(320, 240)):
    choose = random.Random(seed)
    image = Image.new("RGB", size, "white")
    for _ in range(6):
        x, y = (choose.randrange(side * 3 // 4) for side in size)
        box = (x, y, x + size[0] // 3, y + size[1] // 3)
        ImageDraw.Draw(image).ellipse(box, tuple(choose.randbytes(3)))
    return image


def encoded(image, kind="PNG", **options):
    buffer = BytesIO()
    image.save(buffer, kind, **options)
    return buffer.getvalue()


def decoded(data_url):
    return Image.open(BytesIO(base64.b64decode(data_url.partition(",")[2])))
