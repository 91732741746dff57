"""The readers that go through files in order."""
