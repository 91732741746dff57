"""Small servers on loopback that speak the protocols of the cloud stores, for those stores' real clients.

Each counts its requests by kind: "list", "info", "read" or "write". `rule(kind, name)` sees each of them
first. It may return "stall", a status, or a status and headers.
"""

import base64
import collections
import contextlib
import hashlib
import http.client
import itertools
import json
import os
import re
import threading
import urllib.parse
from xml.sax.saxutils import escape

import fsspec
from servers import Handler, Server

PAGE = 1000
TOKEN = "made-up-token"


class Cloud(Server):
    """Holds `objects` by name. `root` is their folder's URL, and `options` are the `storage_options`."""

    can_list = True

    def __init__(self):
        super().__init__(_Request)
        self.objects, self.versions, self.uploads = {}, {}, {}
        self.requests, self.sent = collections.Counter(), 0
        self.rule = lambda kind, name: None
        self.may_list = True
        self.closing, self._lock, self._clock = threading.Event(), threading.Lock(), itertools.count(1)

    def __exit__(self, *exception):
        self.closing.set()
        super().__exit__(*exception)

    @property
    def keywords(self):
        return {"storage_options": self.options}

    def put(self, name, data):
        self.objects[name], self.versions[name] = bytes(data), next(self._clock)

    def names(self):
        return sorted(self.objects)

    def count(self):
        """The requests since the last call."""
        counted, self.requests = dict(self.requests), collections.Counter()
        return counted

    def serve(self, request):
        kind, name, answer = self.route(request)
        with self._lock:
            self.requests[kind] += 1
        verdict = self.rule(kind, name)
        if verdict == "stall":
            self.closing.wait()
            verdict = 503
        is_unseen = kind == "list" or (kind != "write" and not self.may_list and name not in self.names())
        if verdict := verdict or (not self.may_list and is_unseen and 403):
            status, headers = verdict if isinstance(verdict, tuple) else (verdict, {})
            return status, headers, self.refusal(status)
        return answer()

    def refusal(self, status):
        return b""

    def content(self, request, name, **headers):
        if name not in self.objects:
            return 404, {}, self.refusal(404)
        data, status = self.objects[name], 200
        wanted = request.headers["x-ms-range"] or request.headers["Range"] or ""
        if ends := re.fullmatch(r"bytes=(\d+)-(\d*)", wanted):
            first, last = int(ends[1]), min(int(ends[2] or len(data)), len(data) - 1)
            if first > last:
                return 416, {}, self.refusal(416)
            headers["Content-Range"] = f"bytes {first}-{last}/{len(data)}"
            data, status = data[first : last + 1], 206
        with self._lock:
            self.sent += len(data) if request.command == "GET" else 0
        return status, {"ETag": f'"{self.versions[name]}"', **headers}, data

    def listing(self, prefix, delimiter):
        """The objects and the folders whose names start with `prefix`, each with whether it is a folder."""
        found = {}
        for name in self.names():
            if name.startswith(prefix):
                first, slash, _ = name.removeprefix(prefix).partition(delimiter or "\0")
                found[prefix + first + slash] = bool(slash)
        return list(found.items())


class _Request(Handler):
    def answer(self):
        parts = urllib.parse.urlsplit(self.path)
        self.parts = [urllib.parse.unquote(part) for part in parts.path.split("/")[1:]]
        self.query = dict(urllib.parse.parse_qsl(parts.query, keep_blank_values=True))
        self.body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        status, headers, body = self.server.serve(self)
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = answer


class Memory(contextlib.AbstractContextManager):
    """fsspec's store in memory, with as much of a `Cloud` as it can have."""

    def __init__(self):
        self.root, self.options, self.uploads = f"memory://b{os.urandom(8).hex()}", {}, {}
        self.keywords, self._fs = {}, fsspec.filesystem("memory")

    def __exit__(self, *exception):
        for name in self.names():
            self._fs.rm_file(f"{self.root}/{name}")

    def put(self, name, data):
        self._fs.pipe_file(f"{self.root}/{name}", data)

    def names(self):
        return [path.split("/", 2)[2] for path in self._fs.find(self.root)]

    def count(self):
        return {}


class Web(Cloud):
    """A web server that wants a bearer token, unless it `is_open`. `targets` has the paths as they came."""

    can_list = False

    def __init__(self):
        super().__init__()
        self.is_open, self.targets = False, set()
        self.root, self.options = self.url, {"headers": {"Authorization": f"Bearer {TOKEN}"}}

    def route(self, request):
        self.targets.add(request.path)
        name = "/".join(request.parts)
        is_known = self.is_open or request.headers["Authorization"] == f"Bearer {TOKEN}"
        headers = {"Accept-Ranges": "bytes"}
        kind = "info" if request.command == "HEAD" else "read"
        return kind, name, lambda: self.content(request, name, **headers) if is_known else (401, {}, b"")


class Google(Cloud):
    """The JSON API of Google Cloud Storage, for gcsfs."""

    def __init__(self):
        super().__init__()
        self.root, self.options = "gs://bucket", {"token": "anon", "endpoint_url": self.url}

    def refusal(self, status):
        return {"error": {"code": status, "message": http.client.responses[status]}}

    def route(self, request):
        match request.command, request.parts:
            case "GET", ["storage", "v1", "b", _]:
                return "info", "", lambda: (200, {}, {"name": "bucket"})
            case "GET", ["storage", "v1", "b", _, "o"]:
                return "list", request.query.get("prefix", ""), lambda: self._page(request.query)
            case "GET", ["storage", "v1", "b", _, "o", name]:
                return "info", name, lambda: self._resource(name)
            case "GET", ["download", "storage", "v1", "b", _, "o", name]:
                return "read", name, lambda: self.content(request, name)
            case "DELETE", ["storage", "v1", "b", _, "o", name]:
                return "write", name, lambda: (404 if self.objects.pop(name, None) is None else 204, {}, b"")
            case "POST", ["storage", "v1", "b", _, "o", name, "moveTo", "o", target]:
                return "write", target, lambda: self._stored(target, self.objects.pop(name))
            case "POST", ["upload", *_] if request.query["uploadType"] == "multipart":
                boundary = b"\n" + request.body.partition(b"\n")[0]
                about, data = (part.partition(b"\n\n")[2] for part in request.body.split(boundary)[:2])
                return "write", (name := json.loads(about)["name"]), lambda: self._stored(name, data)
            case "POST", ["upload", *_]:
                return "write", request.query["name"], lambda: self._start(request.query["name"])
            case _, ["session", key]:
                return "write", self.uploads[key][0], lambda: self._go_on(request, key)

    def _resource(self, name):
        if name not in self.objects:
            return 404, {}, self.refusal(404)
        size, generation = str(len(self.objects[name])), str(self.versions[name])
        return 200, {}, {"bucket": "bucket", "name": name, "size": size, "generation": generation}

    def _stored(self, name, data):
        self.put(name, data)
        return self._resource(name)

    def _page(self, query):
        found = self.listing(query.get("prefix", ""), query.get("delimiter"))
        start = int(query.get("pageToken", 0))
        end = start + min(int(query.get("maxResults", PAGE)), PAGE)
        page = {
            "kind": "storage#objects",
            "items": [self._resource(name)[2] for name, is_folder in found[start:end] if not is_folder],
            "prefixes": [name for name, is_folder in found[start:end] if is_folder],
        }
        return 200, {}, page | ({"nextPageToken": str(end)} if end < len(found) else {})

    def _start(self, name):
        self.uploads[key := os.urandom(8).hex()] = name, bytearray()
        return 200, {"Location": f"{self.url}/session/{key}?upload_id={TOKEN}"}, b""

    def _go_on(self, request, key):
        if request.command == "DELETE":
            del self.uploads[key]
            return 499, {}, b""
        name, data = self.uploads[key]
        first, total = re.fullmatch(r"bytes (?:(\d+)-\d+|\*)/(.+)", request.headers["Content-Range"]).groups()
        assert int(first or 0) <= len(data)
        data[int(first or len(data)) :] = request.body
        if total == "*":
            return 308, {"Range": f"bytes=0-{len(data) - 1}"}, b""
        assert int(total) == len(data)
        del self.uploads[key]
        return self._stored(name, data)


class Hub(Cloud):
    """A dataset on the Hugging Face Hub, for huggingface_hub. `commits` has the files that were changed."""

    def __init__(self):
        super().__init__()
        self.root, self.options = "hf://datasets/user/data", {"endpoint": self.url, "token": TOKEN}
        self.commits = []

    def route(self, request):
        match request.parts:
            case ["api", "datasets", _, _] | ["api", "datasets", _, _, "revision", _]:
                return "info", "", lambda: (200, {}, {"id": "user/data"})
            case ["api", "datasets", _, _, "tree", _, *folder]:
                return "list", "/".join(folder), lambda: self._tree("/".join(folder), request.query)
            case ["api", "datasets", _, _, "paths-info", _]:
                asked = [
                    value for key, value in urllib.parse.parse_qsl(request.body.decode()) if key == "paths"
                ]
                return (
                    "info",
                    "",
                    lambda: (200, {}, [self._file(one) for one in asked if one in self.objects]),
                )
            case ["api", "datasets", _, _, "preupload", _]:
                how = {"uploadMode": "regular", "shouldIgnore": False}
                files = [{"path": file["path"], **how} for file in json.loads(request.body)["files"]]
                return "write", "", lambda: (200, {}, {"files": files})
            case ["api", "datasets", _, _, "commit", _]:
                return "write", "", lambda: self._commit(map(json.loads, request.body.splitlines()))
            case ["datasets", _, _, "resolve", _, *name]:
                return "read", "/".join(name), lambda: self.content(request, "/".join(name))

    def _file(self, name):
        data = self.objects[name]
        return {"type": "file", "path": name, "size": len(data), "oid": hashlib.sha1(data).hexdigest()}

    def _tree(self, folder, query):
        found = self.listing(folder and f"{folder}/", "/")
        for name, is_folder in found if query.get("recursive", "").lower() == "true" else ():
            found += self.listing(name, "/") if is_folder else []
        if folder and not found:
            return 404, {"X-Error-Code": "EntryNotFound"}, b""
        folders = [{"type": "directory", "path": name[:-1], "oid": "0"} for name, is_one in found if is_one]
        return 200, {}, folders + [self._file(name) for name, is_folder in found if not is_folder]

    def _commit(self, lines):
        for line in lines:
            if line["key"] == "file":
                self.put(line["value"]["path"], base64.b64decode(line["value"]["content"]))
            elif line["key"] == "deletedFile":
                del self.objects[line["value"]["path"]]
            self.commits += [line["value"]["path"]] if line["key"] != "header" else []
        return (
            200,
            {},
            {"commitUrl": f"{self.url}/datasets/user/data/commit/{40 * '0'}", "commitOid": 40 * "0"},
        )


class Azure(Cloud):
    """Azure's Blob service, for adlfs. A copy's target is empty for the first `copy_seconds`."""

    _TIME = "Mon, 01 Jan 2024 00:00:00 GMT"

    def __init__(self):
        super().__init__()
        key = base64.b64encode(TOKEN.encode()).decode()
        connection = f"AccountName=account;AccountKey={key};BlobEndpoint={self.url}/account"
        self.root = "abfs://container@account.dfs.core.windows.net"
        self.options = {"connection_string": connection, "account_key": key}
        self.copy_seconds = 0.05

    def route(self, request):
        name, operation = "/".join(request.parts[2:]), request.query.get("comp")
        headers = {"x-ms-blob-type": "BlockBlob", "Last-Modified": self._TIME}
        match request.command:
            case "GET" if operation == "list":
                return "list", request.query.get("prefix", ""), lambda: self._page(request.query)
            case "GET" | "HEAD" if not name:
                return "info", name, lambda: (200, {}, b"")
            case "GET" | "HEAD":
                kind = "read" if request.command == "GET" else "info"
                return kind, name, lambda: self.content(request, name, **headers)
            case "DELETE":
                return "write", name, lambda: (404 if self.objects.pop(name, None) is None else 202, {}, b"")
            case "PUT":
                return "write", name, lambda: self._put(request, name, operation)

    def _put(self, request, name, operation):
        if source := request.headers["x-ms-copy-source"]:
            source = urllib.parse.unquote(source.split("/", 5)[5])
            self.put(name, b"")
            copy = threading.Timer(self.copy_seconds, lambda: self.put(name, self.objects.get(source, b"")))
            copy.daemon = True
            copy.start()
            return 202, {"x-ms-copy-status": "pending"}, b""
        if operation == "block":
            self.uploads[name, request.query["blockid"]] = request.body
        elif operation == "blocklist":
            blocks = re.findall("<Latest>(.*?)</Latest>", request.body.decode())
            self.put(name, b"".join(self.uploads.pop((name, block)) for block in blocks))
        else:
            self.put(name, request.body)
        return 201, {}, b""

    def _page(self, query):
        def element(name, is_folder):
            if is_folder:
                return f"<BlobPrefix><Name>{escape(name)}</Name></BlobPrefix>"
            return (
                f"<Blob><Name>{escape(name)}</Name><Properties><Last-Modified>{self._TIME}</Last-Modified>"
                f"<Etag>{self.versions[name]}</Etag><Content-Length>{len(self.objects[name])}</Content-Length>"
                "<BlobType>BlockBlob</BlobType></Properties><Metadata/></Blob>"
            )

        blobs = "".join(
            itertools.starmap(element, self.listing(query.get("prefix", ""), query.get("delimiter")))
        )
        page = f'<EnumerationResults ContainerName="container"><Blobs>{blobs}</Blobs></EnumerationResults>'
        return 200, {"Content-Type": "application/xml"}, page.encode()


class Amazon(Cloud):
    """Passes requests on to a new bucket of the S3 server that `upstream` has the options for."""

    def __init__(self, upstream):
        super().__init__()
        self.root, self.options = f"s3://b{os.urandom(8).hex()}", upstream | {"endpoint_url": self.url}
        self._address = upstream["endpoint_url"].removeprefix("http://")
        self._direct = fsspec.filesystem("s3", use_listings_cache=False, **upstream)
        self._direct.mkdir(self.root)

    def put(self, name, data):
        self._direct.call_s3("put_object", Bucket=self.root.removeprefix("s3://"), Key=name, Body=bytes(data))

    def names(self):
        listed = self._direct.call_s3("list_objects_v2", Bucket=self.root.removeprefix("s3://"))
        return [item["Key"] for item in listed.get("Contents", [])]

    def refusal(self, status):
        code = {403: "AccessDenied", 503: "SlowDown"}.get(status, "InternalError")
        return f"<Error><Code>{code}</Code><Message>{code}</Message></Error>".encode()

    def route(self, request):
        name = "/".join(request.parts[1:])
        kind = {"HEAD": "info", "GET": "read" if name else "list"}.get(request.command, "write")
        return kind, name, lambda: self._pass_on(request, kind)

    def _pass_on(self, request, kind):
        connection = http.client.HTTPConnection(self._address)
        headers = {name: value for name, value in request.headers.items() if name != "Expect"}
        connection.request(request.command, request.path, request.body, headers)
        with connection.getresponse() as answer:
            body = answer.read()
        connection.close()
        with self._lock:
            self.sent += len(body) if kind == "read" else 0
        own = ("Server", "Date", "Connection")
        return (
            answer.status,
            {name.title(): value for name, value in answer.getheaders() if name not in own},
            body,
        )
