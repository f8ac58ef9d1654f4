"""The code in the README and the docs runs, as a reader runs it: each page in a new process."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if BLOCK.search(page.read_text("utf8"))],
    ids=lambda page: page.name,
)
def test_the_code_of_each_page_runs(page, tmp_path):
    shutil.copytree(ROOT / "examples" / "data", tmp_path / "examples" / "data")
    (tmp_path / "page.py").write_text("\n".join(BLOCK.findall(page.read_text("utf8"))), "utf8")
    done = subprocess.run(
        [sys.executable, "-X", "utf8", "-W", "error", "page.py"],
        cwd=tmp_path,
        env=os.environ | {"MPLBACKEND": "agg"},
        capture_output=True,
        encoding="utf8",
    )
    assert done.returncode == 0, done.stderr
