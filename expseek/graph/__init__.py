from expseek.graph.context import RunOptions
from expseek.graph.wiring import Graph, create_graph, wire

__all__ = ["Graph", "RunOptions", "create_graph", "wire"]
