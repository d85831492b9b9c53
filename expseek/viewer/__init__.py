"""Pages that show runs, evaluations and knowledge: served, as one file, or in a notebook."""

from expseek.viewer.widget import RunWidget, show

__all__ = ["RunWidget", "show"]
