"""The graph that langgraph.json serves, set up from the environment."""

from expseek.graph import create_graph

graph = create_graph()
