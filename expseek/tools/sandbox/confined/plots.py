"""The matplotlib backend: a figure is shown once, whether it is saved, shown or left open."""

from pathlib import Path
from typing import Any

from matplotlib.backend_bases import FigureManagerBase
from matplotlib.backends.backend_agg import FigureCanvasAgg

from .display import note_saved, show_figure, show_open_figures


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
            note_saved(self.figure, Path(filename))
