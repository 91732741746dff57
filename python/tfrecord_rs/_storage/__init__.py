"""Where files are, how a source names them, and how their bytes are fetched."""
