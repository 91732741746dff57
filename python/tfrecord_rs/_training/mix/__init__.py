"""An endless stream of samples from several datasets, each in proportion to its weight."""
