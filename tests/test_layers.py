"""The source keeps to the layers in `docs/architecture.md`, and no modules import each other in a circle."""

import ast
import collections
import graphlib
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
RUST, PYTHON = ROOT / "src", ROOT / "python/tfrecord_rs"


def module_of(root, file):
    return tuple(
        part
        for part in file.relative_to(root).with_suffix("").parts
        if part not in ("mod", "lib", "__init__")
    )


def rust_imports(module, file):
    code = re.sub(r"//.*", "", file.read_text().partition("#[cfg(test)]")[0])
    for start, path, group in re.findall(r"\b(crate|super)((?:::\w+)*)(?:::\{([^;]*)\};)?", code):
        for last in re.findall(r"(?:^|,)\s*(\w+)", re.sub(r"\{.*?\}", "", group)) or [""]:
            yield (*(module[:-1] if start == "super" else ()), *path.split("::")[1:], last)


def python_imports(module, file):
    package = module if file.stem == "__init__" else module[:-1]
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.ImportFrom) and node.level:
            start = (*package[: len(package) + 1 - node.level], *filter(None, (node.module or "").split(".")))
            yield from ((*start, alias.name) for alias in node.names)


def edges(root, suffix, imports):
    """For each import, the two modules of one folder that it runs between."""
    files = {
        module_of(root, file): file
        for file in root.rglob("*" + suffix)
        if "tests" not in module_of(root, file)
    }
    for module, file in files.items():
        for target in imports(module, file):
            depth = next(
                (at for at, pair in enumerate(zip(module, target, strict=False)) if pair[0] != pair[1]), None
            )
            if depth is not None and target[: depth + 1] in files:
                yield module[: depth + 1], target[: depth + 1]


def documented_layers(heading):
    """Each module's row in the table under a heading, counted from the top."""
    section = (ROOT / "docs/architecture.md").read_text().partition(f"# {heading}\n")[2].partition("\n#")[0]
    rows = re.findall(r"^\| (`.*?) \|", section, re.MULTILINE)
    return {name: row for row, cell in enumerate(rows) for name in re.findall(r"`(\w+)", cell)}


LANGUAGES = {"Rust": (RUST, ".rs", rust_imports), "Python": (PYTHON, ".py", python_imports)}


@pytest.mark.parametrize("language", LANGUAGES)
def test_there_is_no_circle(language):
    graph = collections.defaultdict(set)
    for module, imported in edges(*LANGUAGES[language]):
        graph[module].add(imported)
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) > 50


@pytest.mark.parametrize(
    ("heading", "language", "folder"),
    [
        ("The Rust crate", "Rust", ()),
        ("Inside `read/`", "Rust", ("read",)),
        ("The Python package", "Python", ()),
    ],
)
def test_imports_point_down_the_documented_layers(heading, language, folder):
    rows, (root, suffix, _) = documented_layers(heading), LANGUAGES[language]
    modules = {module_of(root, file) for file in root.joinpath(*folder).rglob("*" + suffix)}
    assert rows.keys() == {module[len(folder)] for module in modules if module != folder}
    pairs = {(one[-1], other[-1]) for one, other in edges(*LANGUAGES[language]) if one[:-1] == folder}
    assert pairs
    assert [(one, other) for one, other in pairs if rows[one] > rows[other]] == []


def test_only_the_bindings_know_python():
    users = {module_of(RUST, file)[:1] for file in RUST.rglob("*.rs") if "pyo3" in file.read_text()}
    assert users == {("python",)}
