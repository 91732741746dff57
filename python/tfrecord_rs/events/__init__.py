"""TensorBoard's event files."""

from .. import _pickling
from ._reading import read_events, read_scalars
from ._values import Audio, Event, Histogram, Image
from ._writer import EventWriter

__all__ = ["Audio", "Event", "EventWriter", "Histogram", "Image", "read_events", "read_scalars"]

_pickling.pickle_by_public_name(__name__, __all__, globals())
