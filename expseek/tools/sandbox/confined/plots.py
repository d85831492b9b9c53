"""The matplotlib backend: a figure is shown once, whether it is saved, shown or left open."""

from pathlib import Path
from typing import Any
from weakref import WeakSet

from matplotlib.backend_bases import FigureManagerBase
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from .display import next_file, show_open_figures

_saved: WeakSet[Figure] = WeakSet()


def show_figure(figure: Figure) -> None:
    from matplotlib import pyplot

    pyplot.close(figure)
    if figure not in _saved and (file := next_file()):
        figure.savefig(file, bbox_inches="tight")
    _saved.discard(figure)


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
            _saved.add(self.figure)
