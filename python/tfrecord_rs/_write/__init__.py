"""The writers, and where their bytes go."""
