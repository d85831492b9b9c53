"""What the graph's nodes and the middleware both do: start, measure, assess, advise and end."""
