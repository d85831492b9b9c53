"""The code of the sandboxed process, which cannot import the rest of expseek."""
