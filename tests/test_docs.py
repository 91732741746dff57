"""The code in the manual and the examples runs, and prints what the manual shows."""

import re
import shutil
import subprocess
import sys

import needs
import pages
import pytest
from pages import ROOT
from reference import python

PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if pages.BLOCK.search(page.read_text())
]


def as_case(page):
    is_heavy = re.search(r"^(import|from) (torch|pyspark|datasets)", page.read_text(), re.MULTILINE)
    return pytest.param(page, id=page.name, marks=[pytest.mark.heavy] if is_heavy else [])


@pytest.mark.parametrize("page", list(map(as_case, PAGES)))
def test_page(tmp_path, page):
    if "SparkSession" in page.read_text():
        needs.java()
    copy = shutil.copy(page, tmp_path / page.name)
    done = subprocess.run([sys.executable, pages.__file__, copy], capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stderr
    assert copy.read_text() == page.read_text()


def test_the_main_example(tmp_path):
    output = python((ROOT / "examples/write_scan_read.py").read_text(), cwd=tmp_path).stdout
    assert "read 1,000,000 records back" in output
    assert "checksum does not match" in output


def test_the_page_of_examples_includes_each_program_that_it_names():
    page = (ROOT / "docs/examples.md").read_text()
    assert re.findall(r'--8<-- "(.*)"', page) == re.findall(r"^`(examples/.*?)`", page, re.MULTILINE) != []
