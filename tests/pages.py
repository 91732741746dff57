"""Runs the code in a page of the manual. `python tests/pages.py PAGE...` updates the output that pages show.

All the `python` blocks of a page run in one process. A `text` block right after one shows what it prints.
In a `console` block, the lines that start with `$` are run, and the others show what they print.
"""

import contextlib
import io
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BLOCK = re.compile(r"```python\n(.*?)```(\n\n```text\n.*?```)?|```console\n(.*?)```", re.DOTALL)
PROGRAMS = {"python": [sys.executable], "tfrecord": [sys.executable, "-m", "tfrecord_rs"]}


def transcript(command):
    program, *arguments = shlex.split(command)
    done = subprocess.run(
        [*PROGRAMS[program], *arguments], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    assert done.returncode == 0, done.stdout
    return f"$ {command}\n{done.stdout}"


def rerun(page):
    """The page's text with the output that its code gives now. It writes into the working directory."""
    Path("examples").symlink_to(ROOT / "examples")
    names = {"__name__": "__main__"}

    def block(match):
        code, shown, console = match.groups()
        if console:
            return f"```console\n{''.join(map(transcript, re.findall(r'(?m)^[$] (.*)', console)))}```"
        with contextlib.redirect_stdout(io.StringIO()) as output:
            exec(code, names)
        return f"```python\n{code}```" + (f"\n\n```text\n{output.getvalue()}```" if shown else "")

    return BLOCK.sub(block, page.read_text())


if __name__ == "__main__":
    for path in [Path(name).resolve() for name in sys.argv[1:]]:
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            path.write_text(rerun(path))
