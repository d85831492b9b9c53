"""The served pages. Each takes the catalog and a request, and returns HTML or a whole response."""
