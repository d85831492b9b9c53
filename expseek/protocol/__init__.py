"""The step format: how steps are written for the model, constrained and read back."""
