"""Specs, and the arrays that their values become."""
