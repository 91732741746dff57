"""`tfrecord report`, loaded in Chromium."""

import shutil
import subprocess
import sys
from pathlib import Path

import needs
import numpy as np
import pytest
from playwright.sync_api import sync_playwright
from reference import flip, put, run

import tfrecord_rs as tfr


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not program:
        needs.lacking("Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=program, args=["--host-resolver-rules=MAP * ~NOTFOUND"]
        )


@pytest.fixture
def report(browser, tmp_path):
    """Makes a report and opens it. It must load nothing else, and fit a phone's width."""

    def load(source):
        run("report", source, "-o", tmp_path / "page.html", code=0)
        page, noise = browser.new_page(viewport={"width": 390, "height": 800}), []
        page.on("request", lambda request: noise.append(request.url))
        page.on("console", lambda message: noise.append(message.text))
        page.goto((tmp_path / "page.html").as_uri())
        assert noise == [page.url]
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        return page

    return load


def card(page, name):
    return page.locator("section", has=page.get_by_role("heading", name=name, exact=True))


def test_a_table(report, tmp_path):
    columns = {
        "label": np.arange(480) % 3 // 2,
        "x": np.append(np.arange(479) / 2, np.nan),
        "same": [0.1] * 480,
    }
    columns["id"] = np.linspace(-1, 1, 480).round(2).astype(np.int64) * 2**62 + np.arange(480)
    with tfr.RecordWriter(tmp_path / "data") as writer:
        writer.write_batch(columns | {"word": ["a", "b", "a", "c"] * 120})
    page = report(tmp_path / "data")
    assert page.locator(".tiles strong").all_inner_texts()[::3] == ["480", "all intact"]
    assert card(page, "label").locator(".top").inner_text().split() == ["0", "320", "1", "160"]
    assert card(page, "word").locator(".top").inner_text().split()[:2] == ['"a"', "240"]
    assert "1 NaN or infinite" in card(page, "x").inner_text()
    for name, total in [("x", 479), ("id", 480)]:
        bars = card(page, name).locator(".histogram span").all()
        assert sum(int(bar.get_attribute("title").rpartition(" ")[2]) for bar in bars) == total
        assert max(bar.bounding_box()["height"] for bar in bars) > 50


def test_images_and_damage(report, tmp_path):
    subprocess.run(
        [sys.executable, Path(__file__).parent.parent / "examples/sample_data.py", tmp_path / "set"],
        check=True,
    )
    first, second, _ = sorted((tmp_path / "set").iterdir())
    first.write_bytes(flip(first.read_bytes(), 100))
    second.unlink()
    page = report(tmp_path / "set")
    assert page.evaluate("[...document.images].map(image => image.naturalWidth)") == [96] * 9
    assert page.locator(".tiles strong").all_inner_texts()[::3] == ["1,249", "1 damaged, 1 missing"]
    damage = page.locator("tbody").first.inner_text()
    assert "checksum does not match" in damage
    assert second.name in damage


def test_markup_stays_text(report, tmp_path):
    attack = "\"'><script>alert(1)<\\script><img src=x onerror=alert(1)>"
    svg = b"<svg xmlns='http://www.w3.org/2000/svg' onload='alert(1)'/>"
    records = [tfr.encode_example({attack + "</pre></title>": [attack, svg]}), b"</pre>" + svg]
    page = report(put(tmp_path / attack, records))
    assert page.locator("script, img, svg").count() == 0
    assert page.locator("h1").inner_text().endswith(attack)
    assert page.locator("h3").inner_text() == attack + "</pre></title>"
    assert "</pre><svg" in page.locator("pre").last.inner_text()


@pytest.mark.parametrize(
    ("records", "expected"),
    [
        ([], "all intact"),
        ([tfr.encode_example({"a": 1}), tfr.encode_example({"a": "x"})], "is bytes in"),
        ([tfr.encode_example({"a": []}, feature_lists={"b": []})], "No values"),
    ],
)
def test_odd_sets(report, tmp_path, records, expected):
    assert expected in report(put(tmp_path / "data", records)).inner_text("main")


@pytest.mark.parametrize("name", ["deepctr-criteo", "dali/small_coco.tfrecord", "deepvariant", "tb-pytorch"])
def test_the_corpus(report, corpus, name):
    assert f"{tfr.scan(corpus / name).records:,}\nrecords" in report(corpus / name).inner_text(".tiles")
