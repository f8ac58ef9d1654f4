"""Redraw the pictures of the demo's terminal report and page. Needs Playwright and Chromium."""

import io
import os
import shutil
from pathlib import Path

from playwright.sync_api import sync_playwright
from rich.console import Console
from rich.terminal_theme import TerminalTheme
from rich.text import Text

import mercer
from mercer.report.terminal import as_text

ROOT = Path(__file__).resolve().parents[1]
FILES = "penguins_2007.csv", "penguins_2008.csv"
COLOURS = ["171c26", "ff7d8c", "55d39a", "f0bd5c", "62a0ff", "c792ea", "6fd3e6", "e8ebf1"]
WINDOW = """<pre style="display: inline-block; margin: 0; padding: 24px 28px; border-radius: 12px;
background: {background}; color: {foreground}; font: 14px/1.45 'DejaVu Sans Mono', monospace"
>{code}</pre>"""


def terminal(result):
    os.environ.update(FORCE_COLOR="1", COLUMNS="104", TERM="xterm-256color")
    palette = [tuple(bytes.fromhex(colour)) for colour in COLOURS]
    console = Console(file=io.StringIO(), record=True)
    console.print(Text(f"$ mercer compare {' '.join(FILES)}\n"))
    console.print(Text.from_ansi(as_text(result, io.StringIO())), end="")
    theme = TerminalTheme(palette[0], palette[-1], palette)
    return console.export_html(theme=theme, code_format=WINDOW, inline_styles=True)


if __name__ == "__main__":
    os.chdir(ROOT / "examples" / "data")
    result, images = mercer.compare(*FILES, rng=0), ROOT / "docs" / "images"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1140, "height": 800})
        page.set_content(terminal(result))
        page.locator("pre").screenshot(path=images / "compare_terminal.png", omit_background=True)
        page.set_content(result.to_html())
        page.screenshot(path=images / "compare_page.png", full_page=True)
