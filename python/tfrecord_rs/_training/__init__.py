"""Random access, and shuffled, resumable epochs."""
