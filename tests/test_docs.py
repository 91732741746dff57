"""The code in the manual and the examples runs."""

import re
from pathlib import Path

import needs
import pytest
from reference import python

ROOT = Path(__file__).parent.parent
PAGES = [
    page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if "```python" in page.read_text()
]


def as_case(page):
    is_heavy = re.search(r"^(import|from) (torch|pyspark|datasets)", page.read_text(), re.MULTILINE)
    return pytest.param(page, id=page.name, marks=[pytest.mark.heavy] if is_heavy else [])


@pytest.mark.parametrize("page", list(map(as_case, PAGES)))
def test_page(tmp_path, page):
    if "SparkSession" in page.read_text():
        needs.java()
    blocks = re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)
    assert python("\n".join([*blocks, "print('ran')"]), cwd=tmp_path).stdout.endswith("ran\n")


def test_the_main_example(tmp_path):
    output = python((ROOT / "examples/write_scan_read.py").read_text(), cwd=tmp_path).stdout
    assert "read 1,000,000 records back" in output
    assert "checksum does not match" in output
