"""Real servers on loopback: moto's S3, and a web server that misbehaves on request."""

import contextlib
import gzip
import http.server
import re
import socket
import subprocess
import sys
import threading
import time
import urllib.parse

# Without these, the clients would reach for a cloud metadata address, or report to their makers.
NO_METADATA = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "NO_GCE_CHECK": "true",
    "GCSFS_NO_TELEMETRY": "1",
    "GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT": "false",
    "STORAGE_EMULATOR_HOST": "http://127.0.0.1:9",
    "HF_ENDPOINT": "http://127.0.0.1:9",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_XET": "1",
    "AWS_ACCESS_KEY_ID": "test",
    "AWS_SECRET_ACCESS_KEY": "test",
}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextlib.contextmanager
def s3_server():
    """Yields the `storage_options` for a fresh S3 server."""
    port = free_port()
    command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            for _ in range(600):
                with (
                    contextlib.suppress(ConnectionRefusedError),
                    socket.create_connection(("127.0.0.1", port)),
                ):
                    break
                time.sleep(0.1)
            yield {"endpoint_url": f"http://127.0.0.1:{port}", "key": "test", "secret": "test"}
        finally:
            process.kill()


class Server(http.server.ThreadingHTTPServer):
    """Serves on a free port of loopback, inside a `with` block."""

    request_queue_size = 256

    def __init__(self, handler):
        super().__init__(("127.0.0.1", 0), handler)
        self.url = f"http://127.0.0.1:{self.server_port}"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, address):
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, address)


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass


class WebServer(Server):
    """Serves `files`. `fault(number)` says what goes wrong with a GET, and `requests` has their ranges."""

    def __init__(self):
        super().__init__(_FaultyHandler)
        self.files, self.requests, self.listed_sizes = {}, [], {}
        self.fault = lambda number: None
        self.serves_ranges, self.delay = True, 0
        self.lock = threading.Lock()


class _FaultyHandler(Handler):
    def reply(self, status, length, body=b"", **headers):
        time.sleep(self.server.delay)
        self.send_response(status)
        for name, value in {"Content_Length": length, **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        self.wfile.write(body)

    @property
    def name(self):
        return urllib.parse.urlsplit(self.path).path[1:]

    def do_HEAD(self):
        if self.name not in self.server.files:
            return self.reply(404, 0)
        self.reply(200, self.server.listed_sizes.get(self.name, len(self.server.files[self.name])))

    def do_GET(self):
        if self.name not in self.server.files:
            return self.reply(404, 0)
        data, status = memoryview(self.server.files[self.name]), 200
        with self.server.lock:
            self.server.requests.append(self.headers["Range"])
            fault = self.server.fault(len(self.server.requests))
        if self.server.serves_ranges and (
            wanted := re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers["Range"] or "")
        ):
            if int(wanted[1]) >= len(data):
                return self.reply(416, 8, b"<Error/>")
            data, status = data[int(wanted[1]) : int(wanted[2]) + 1], 206
        half = data[: (len(data) + 1) // 2]
        match fault:
            case "drop":
                self.close_connection = True
                self.reply(status, len(data), data[: len(data) // 2])
            case "short":
                self.reply(status, len(half), half)
            case "document" | "partial document":
                self.reply(200 if fault == "document" else 206, 15, b"<Error>!</Error")
            case "gzip":
                self.reply(status, len(body := gzip.compress(data)), body, Content_Encoding="gzip")
            case "slow" | "silent":
                self.reply(status, len(data))
                for tenth in range(10):
                    time.sleep(0.1 if fault == "slow" else 1)
                    self.wfile.write(data[tenth * len(data) // 10 : (tenth + 1) * len(data) // 10])
            case int():
                self.reply(fault, 0)
            case None:
                self.reply(status, len(data), data)
