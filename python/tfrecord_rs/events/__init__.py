"""TensorBoard's event files."""

from ._reading import read_events, read_scalars
from ._values import Audio, Event, Histogram, Image
from ._writer import EventWriter

__all__ = ["Audio", "Event", "EventWriter", "Histogram", "Image", "read_events", "read_scalars"]

for _public in (Audio, Event, EventWriter, Histogram, Image):
    _public.__module__ = __name__
