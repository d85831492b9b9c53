"""Files that are small on disk, and huge when they are read."""

import io
import random
import struct
import zipfile
import zlib

import openpyxl


def prose(size):
    choose = random.Random(0).choices
    words = ["".join(choose("abcdefghijklmnop", k=6)) for _ in range(20_000)]
    block = "".join(f"The {' '.join(choose(words, k=14))}.\n\n" for _ in range(10_000))
    return (block * (size // len(block) + 1))[:size]


def deflated(piece, times, wbits=15):
    packer = zlib.compressobj(6, wbits=wbits)
    return b"".join([*(packer.compress(piece) for _ in range(times)), packer.flush()])


def black_png(width, height, colour=2):
    """`colour` is PNG's colour type: 2 for RGB, and 6 for RGBA."""

    def chunk(kind, data):
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    row, rows = bytes(1 + width * (4 if colour == 6 else 3)), 1000 if height % 1000 == 0 else 1
    header = struct.pack(">IIBBBBB", width, height, 8, colour, 0, 0, 0)
    parts = {b"IHDR": header, b"IDAT": deflated(row * rows, height // rows), b"IEND": b""}
    return b"\x89PNG\r\n\x1a\n" + b"".join(chunk(*part) for part in parts.items())


def repeating_pdf(drawing, times=1, pages=1):
    """Every page shows `drawing` that many times, from one compressed stream."""
    stream = deflated(drawing, times)
    kids = " ".join(f"{4 + number} 0 R" for number in range(pages))
    font = "/Resources<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>"
    objects = [
        b"<</Type/Catalog/Pages 2 0 R>>",
        f"<</Type/Pages/Kids[{kids}]/Count {pages}>>".encode(),
        b"<</Length %d/Filter/FlateDecode>>stream\n%s\nendstream" % (len(stream), stream),
        *[f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 600 800]{font}/Contents 3 0 R>>".encode()]
        * pages,
    ]
    body = b"".join(b"%d 0 obj\n%s\nendobj\n" % each for each in enumerate(objects, 1))
    return b"%PDF-1.4\n" + body + b"trailer\n<</Root 1 0 R>>\n%%EOF"


def workbook_of(rows):
    """A header, and then this XML."""
    book, plain, packed = openpyxl.Workbook(), io.BytesIO(), io.BytesIO()
    book.active.append(["question", "answer"])
    book.save(plain)
    with zipfile.ZipFile(plain) as source, zipfile.ZipFile(packed, "w", 8) as target:
        for name in source.namelist():
            target.writestr(
                name, source.read(name).replace(b"</sheetData>", rows + b"</sheetData>")
            )
    return packed.getvalue()


def laughing_skill():
    """Its name stands for a billion words."""
    levels = [f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 10)}]" for n in range(1, 10)]
    lines = ["a0: &a0 ha", *levels, "name: *a9", "description: d", "metadata: {expseek-name: x}"]
    return "\n".join(["---", *lines, "---", "Body"])
