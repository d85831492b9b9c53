"""Task files, graded rollouts, and the measures that compare ways of running the agent."""
