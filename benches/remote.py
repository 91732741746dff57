"""Read shards from a web server that takes 50 ms to answer, beside plain parallel downloads.

Both sides use fsspec's HTTP client. The server runs in a process of its own, on loopback.
"""

import multiprocessing
import os
import sys
import time
from multiprocessing.connection import Connection
from pathlib import Path

import fsspec

import tfrecord_rs as tfr

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from servers import WebServer

DELAY = 0.05
RECORD_SIZE = 10_000
ROUNDS = 5
# Shards, and records in each.
LAYOUTS = [(8, 6400), (128, 400), (512, 20)]


def serve(connection: Connection, shards: int, records: int) -> None:
    shard = b"".join(tfr.encode_record(os.urandom(RECORD_SIZE)) for _ in range(records))
    with WebServer() as server:
        server.files, server.delay = dict.fromkeys(map(str, range(shards)), shard), DELAY
        connection.send([f"{server.url}/{name}" for name in server.files])
        connection.recv()


def compare(urls: list[str], records: int) -> str:
    client = fsspec.filesystem("http")
    downloads, reads, totals = [], [], []
    for _ in range(ROUNDS):
        start = time.perf_counter()
        assert sum(map(len, client.cat(urls).values())) == records * (RECORD_SIZE + 16)
        downloaded = time.perf_counter()
        # The call asks for each URL's size, which a plain download does not.
        reader = tfr.read_records(urls)
        listed = time.perf_counter()
        assert sum(1 for _ in reader) == records
        downloads.append(downloaded - start)
        reads.append(time.perf_counter() - listed)
        totals.append(time.perf_counter() - downloaded)
    download, read, total = (records * RECORD_SIZE / 1e6 / min(times) for times in (downloads, reads, totals))
    return (
        f"download {download:4.0f} MB/s, read {read:4.0f} MB/s ({read / download:.0%}), "
        f"with the look-ups {total:4.0f} MB/s ({total / download:.0%})"
    )


def main() -> None:
    for shards, records in LAYOUTS:
        ours, theirs = multiprocessing.Pipe()
        server = multiprocessing.get_context("spawn").Process(target=serve, args=(theirs, shards, records))
        server.start()
        try:
            result = compare(ours.recv(), shards * records)
        finally:
            server.terminate()
        print(f"{shards:3} shards of {records * RECORD_SIZE / 1e6:4.1f} MB: {result}", flush=True)


if __name__ == "__main__":
    main()
