"""Buckets, web servers and archives, all reached through fsspec."""
