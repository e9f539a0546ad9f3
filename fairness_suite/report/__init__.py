"""The report folder and the terminal summary."""
