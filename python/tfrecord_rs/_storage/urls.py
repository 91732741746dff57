"""The parts of a URL, and the form of it that may be shown."""

import re
from typing import NamedTuple

_URL = re.compile(r"([a-z][a-z0-9+.-]*::)*[a-z][a-z0-9+.-]+://", re.IGNORECASE)
_CACHES = re.compile(r"(?:(?:simplecache|filecache|blockcache|cached)(?:://)?::)*")
# Azure writes a container's name where a user's would be, so outside HTTP only a password counts.
_CREDENTIALS = re.compile(r"(?:(?<=http://)|(?<=https://))[^/?#\s]*@|(?<=://)[^/?#:\s]*:[^/?#\s]*@", re.I)
# In a bucket, a question mark without `=` after it is a wildcard or a part of the name.
_QUERY = re.compile(r"(https?://[^?#]*)[?#].*|(://[^?]*)\?[^/]*=.*", re.IGNORECASE | re.DOTALL)
_URL_IN_TEXT = re.compile(r"""://[^\s"<>]*[^\s"<>'),.]""")


class Chain(NamedTuple):
    """A URL such as `simplecache::zip://member::s3://bucket/a.zip`, in three parts that add up to it."""

    caches: str
    link: str
    """The URL of the file itself."""
    container: str
    """The rest, which names the archive that holds the file. It is empty if there is none."""

    @classmethod
    def of(cls, url: str) -> "Chain":
        caches = match[0] if (match := _CACHES.match(url)) else ""
        rest = url.removeprefix(caches)
        link = rest if is_http(rest) else rest.partition("::")[0]
        return cls(caches, link, rest.removeprefix(link))

    @property
    def root(self) -> str:
        """What the URLs of one store have in common."""
        protocol, _, path = self.link.partition("://")
        return f"{self.caches}{protocol}://{self.container or path.partition('/')[0]}"


def is_url(name: str) -> bool:
    return _URL.match(name) is not None


def is_http(name: str) -> bool:
    return name.lower().startswith(("http://", "https://"))


def label(name: str) -> str:
    """What messages, logs and reports call a file. A URL loses its credentials and its query."""
    return _QUERY.sub(r"\1\2", _CREDENTIALS.sub("", name)) if is_url(name) else name


def without_secrets(text: str) -> str:
    """Another library's message, with the credentials and the query taken out of each URL in it."""
    return _URL_IN_TEXT.sub(lambda url: label(f"http{url[0]}").removeprefix("http"), text)
