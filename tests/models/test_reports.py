"""The reports, in a real browser."""

import shutil

import polars as pl
import pytest
from playwright.sync_api import sync_playwright

from tastemix.models import compare, fit
from tastemix.models.truths.commuters import Commuters

from ..conftest import missing

HOSTILE = "</text></svg><script>alert(1)</script><img src=x> $\\frac{ 東京"
TABLE, SPEC = Commuters(0.5, group_effect=0.5).generate(200)
TABLE = TABLE.with_columns(pl.col("group").replace("a", HOSTILE), pl.col("alternative").replace("x", HOSTILE))
SPEC |= {"utilities": {"*": {HOSTILE: "time", "b_cost": "cost"}}, "estimation": {"replicates": 3}}
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic", "--disable-sync"]


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or missing("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=QUIET)


@pytest.fixture
def show(browser, tmp_path):
    def opened(html):
        page, events = browser.new_page(viewport={"width": 1000, "height": 800}), []
        for kind in ("request", "console", "dialog"):
            page.on(kind, lambda event: events.append(getattr(event, "url", event)))
        (file := tmp_path / "report.html").write_text(html, encoding="utf-8")
        page.goto(file.as_uri())
        assert events == [file.as_uri()]  # nothing fetched, blocked or run
        assert page.locator("script, img").count() == 0
        assert page.locator("section").first.get_attribute("id") == "warnings"
        assert page.evaluate(
            "[...document.querySelectorAll('html, section')].every(e => e.scrollWidth <= e.clientWidth)"
        )
        assert all(chart.bounding_box()["height"] > 100 for chart in page.locator("svg").all())
        assert not {"nan", "inf", "None"} & set(page.inner_text("body").split())
        return page

    return opened


def test_a_neural_models_report(show):
    model = fit(TABLE, SPEC | {"model": {"family": "mdn_logit", "steps": 40}})
    page = show(model.report(title=HOSTILE, scale=60))
    assert page.inner_text("h1") == HOSTILE
    charts = {name: page.locator(f"#{name} svg").count() for name in ("fit", "tastes", "vot", "groups")}
    assert charts == {"fit": 1, "tastes": 2, "vot": 1, "groups": 1}
    assert HOSTILE[:20] in page.locator("#groups svg").text_content()
    vot = model.vot(scale=60, uncertainty=True).overall
    median, low, _, high = page.locator("#vot tr").nth(1).locator("td").nth(2).inner_text().split()
    assert [*map(float, (median, low, high))] == pytest.approx([vot.median, *vot.intervals["median"]], rel=5e-3)
    assert page.locator("#elasticities caption").all_inner_texts() == ["time", "cost"]


def test_a_logits_report_opens_with_its_warnings(show):
    model = fit(TABLE.rename({"time": "minutes"}), SPEC | {"utilities": {"*": {"b": "minutes", "b_cost": "cost"}}})
    page = show(model.report())
    assert "does not use the characteristics" in page.inner_text("#warnings")
    assert "no attributes called time and cost" in page.inner_text("#vot")
    _, estimate, error, *_ = page.locator("#estimates tr").nth(1).locator("td").all_inner_texts()
    parameter = model.manifest.parameters["b"]
    assert [float(estimate), float(error)] == pytest.approx([parameter.estimate, parameter.std_error], rel=5e-3)
    assert "Overall" in show(model.report(attribute="minutes")).inner_text("#vot")


def test_a_comparisons_report(show):
    comparison = compare(TABLE, SPEC)
    page = show(comparison.report(HOSTILE))
    assert page.locator("#fit tr td:first-child").all_inner_texts() == list(comparison.models)
    assert page.locator("#decomposition tr").count() == 5
    assert page.locator(".flagged").count() == sum(len(flag.models) for flag in comparison.flags)
    assert page.locator("#figures svg").count() == 1
