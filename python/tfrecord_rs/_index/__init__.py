"""Building, checking and finding the indexes of shards."""
