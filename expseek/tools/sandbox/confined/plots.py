"""The matplotlib backend: a figure is shown once, whether it is saved, shown or left open."""

import hashlib
from io import BytesIO
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from matplotlib.backend_bases import FigureManagerBase
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from .display import next_file, show_open_figures

# How each figure looked when it was last saved, and the bytes of that file.
_saved: WeakKeyDictionary[Figure, tuple[bytes, bytes]] = WeakKeyDictionary()


def show_figure(figure: Figure) -> None:
    from matplotlib import pyplot

    pyplot.close(figure)
    if file := next_file():
        looks, data = _saved.pop(figure, (None, b""))
        if looks and looks == _looks(figure):
            Path(file).write_bytes(data)  # The parent takes files with the same bytes as one.
        else:
            figure.savefig(file, bbox_inches="tight")


def _looks(figure: Figure) -> bytes:
    pixels = BytesIO()
    figure.savefig(pixels, format="raw")
    return hashlib.sha256(pixels.getbuffer()).digest()


class _Manager(FigureManagerBase):
    def show(self) -> None:
        show_figure(self.canvas.figure)

    @classmethod
    def pyplot_show(cls, *, block: bool | None = None) -> None:
        show_open_figures()


class FigureCanvas(FigureCanvasAgg):
    manager_class = _Manager

    def print_figure(self, filename: Any, *arguments: Any, **options: Any) -> None:
        super().print_figure(filename, *arguments, **options)
        if isinstance(filename, str | Path) and Path(filename).suffix in (".png", ".jpg", ".jpeg"):
            _saved[self.figure] = _looks(self.figure), Path(filename).read_bytes()
