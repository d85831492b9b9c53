"""`learn` and `eval`, for Python and the command line alike."""
