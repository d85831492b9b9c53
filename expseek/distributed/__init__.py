"""Work across machines: rollouts on LangGraph servers."""
