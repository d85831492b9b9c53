"""Work across machines: rollouts on LangGraph servers, and knowledge on a Chroma server."""
