import shutil

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import mercer
from mercer.features.files import Features, Model


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if path is None:
        pytest.skip("there is no chromium on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def visit(browser, tmp_path):
    """Open a page. It may ask for nothing, show no dialog and log no error."""
    events = []

    def open_page(html, width=1100, **options):
        path = tmp_path / "page.html"
        path.write_text(html, encoding="utf-8")
        page = browser.new_page(viewport={"width": width, "height": 800}, offline=True, **options)
        page.on("request", lambda one: one.url == path.as_uri() or events.append(one.url))
        page.on("dialog", lambda dialog: (events.append(dialog.message), dialog.dismiss()))
        page.on("console", lambda message: events.append(message.text))
        page.goto(path.as_uri())
        return page

    yield open_page
    assert not events


@pytest.mark.parametrize("form", ["to_html", "_repr_html_"])
def test_names_and_values_stay_text(visit, odd_result, form):
    page = visit(getattr(odd_result, form)())
    assert page.locator("script, img, .inputs b b").count() == 0
    text = page.inner_text("body")
    for literal in "<script>alert(1)</script>", 'a"; DROP', "<b>[bold]a.csv", "b&amp;", "{{ 7*7 }}":
        assert literal in text


def test_the_page_draws_each_changed_column_and_the_map(visit, odd_result):
    page = visit(odd_result.to_html())
    assert page.inner_text("h1") == "They differ"
    assert page.locator(".column").count() == len(odd_result.changed)
    a, b = (path.bounding_box() for path in page.locator(".histogram path").all())
    assert min(a["height"], b["height"]) > 30
    dots = "".join(path.get_attribute("d") for path in page.locator(".map path").all())
    assert dots.count("M") == 400


@pytest.mark.parametrize("width", [320, 768])
def test_a_phone_needs_no_sideways_scrolling(visit, odd_result, width):
    page = visit(odd_result.to_html(), width)
    page.click("summary")
    assert page.evaluate("document.documentElement.scrollWidth") <= width


@pytest.mark.parametrize(("scheme", "is_light"), [("light", True), ("dark", False)])
def test_the_colours_follow_the_readers_scheme(visit, odd_result, scheme, is_light):
    report = visit(odd_result.to_html(), color_scheme=scheme).locator(".mercer")
    paper, ink = (
        int(report.evaluate(f"one => getComputedStyle(one).{name}")[4:].split(",")[0])
        for name in ("backgroundColor", "color")
    )
    assert (paper - ink if is_light else ink - paper) > 180


def test_a_notebooks_own_styles_are_left_alone(visit, odd_result):
    page = visit(f"<h2 id=own>Notes</h2>{odd_result._repr_html_()}")
    assert page.evaluate("getComputedStyle(own).fontSize") == "24px"


def test_images_are_shown_as_pictures(visit, rng, tmp_path):
    names, sides = tuple(f"{one}.png" for one in range(30)), []
    for shift in 0, 3:
        (folder := tmp_path / str(shift)).mkdir()
        for name in names:
            plt.imsave(folder / name, rng.random((8, 8)))
        values = rng.normal(shift, 1, (30, 8))
        sides.append(Features(values, str(folder), Model("tiny", "image", "0" * 16), names))
    page = visit(mercer.compare(*sides, n_resamples=99, rng=0).to_html())
    assert page.evaluate("[...document.images].map(one => one.naturalWidth)") == [8] * 10


def test_the_page_stays_under_300_kb_with_a_thousand_long_named_changed_columns(rng):
    names = [f"{one} " + "<列&>" * 50 for one in range(1200)]
    a, b = (pd.DataFrame(rng.normal(shift, 1, (40, 1200)), columns=names) for shift in (0, 5))
    result = mercer.compare(a, b, n_resamples=199, rng=0)
    assert len(result.changed) > 1000
    assert len(result.to_html().encode()) < 300_000


def test_the_plot_has_a_panel_for_the_auc_each_changed_column_and_the_map(odd_result):
    figure = odd_result.plot()
    figure.canvas.draw()
    assert len(figure.axes) == len(odd_result.changed) + 2
    plt.close(figure)
    figure = mercer.compare(np.arange(3), np.arange(3)).plot()
    assert figure.get_suptitle().startswith("Too little data")
    plt.close(figure)
