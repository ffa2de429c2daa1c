"""The page as a browser lays it out, on a phone and on paper."""

import shutil
from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest

from kerasrec.report import Listed, Scored, build_report, example_rankings, write_report

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs chromium")

BOXES = """elements => elements.filter(each => each.checkVisibility()).map(each => {
  const range = document.createRange();
  range.selectNodeContents(each);
  return {...(each.matches("svg") ? each : range).getBoundingClientRect().toJSON(), text: each.textContent};
})"""
# Columns of a fixed height are broken by the same rules as pages, and a script can see where.
FAULTS_ON_PAPER = """height => {
  document.body.style.cssText = `width: 720px; height: ${height}px; margin: 0; columns: 720px; column-fill: auto`;
  const boxes = element => [...element.getClientRects()];
  const pitch = 720 + parseFloat(getComputedStyle(document.body).fontSize);
  const sheet = element => Math.floor(boxes(element)[0].left / pitch);
  const all = selector => [...document.querySelectorAll(selector)];
  const first = block => block.querySelector("tbody tr, figure, li") ?? block;
  const cut = all("tr, figure, li").filter(each => boxes(each).length > 1 || boxes(each)[0].bottom > height + 1);
  const stranded = all("h2, h3, .lead, thead").filter(each => sheet(each) != sheet(first(each.nextElementSibling)));
  return [sheet(document.querySelector("footer")), [...cut, ...stranded].map(each => each.textContent.trim())];
}"""


@pytest.fixture(scope="module")
def page(tmp_path_factory, newsroom, sharp, questions):
    api = pytest.importorskip("playwright.sync_api")
    model = Scored(
        "sharp", sharp, "replayed clicks", {"val_auc": [0.6, 0.7]}, 2, validation=newsroom.train.take(slice(-120, None))
    )
    models = [model, replace(model, scores=-sharp, mode="no clicks", history=None)]
    lists = [Listed("sharp", np.tile(questions.answers[:, None], 10))]
    report = build_report(newsroom.dev, models, newsroom.train, split="dev", questions=questions, lists=lists)
    path = write_report(report, tmp_path_factory.mktemp("report"), example_rankings(newsroom.dev, model))
    with api.sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=CHROMIUM).new_page()
        page.goto(path.as_uri())
        yield page


def test_it_says_what_validation_is_and_why_one_baseline_is_singled_out(page):
    text = page.inner_text("main")
    assert "Validation is the end of the training log: 120 impressions of 2024-03-18" in text
    assert "measured on other impressions, those of dev" in text
    assert "Category affinity has the highest AUC of the baselines" in text
    assert "has the highest hit rate of the baselines" in text


def test_on_a_phone_a_plot_stands_beside_its_metric_and_nothing_runs_together(page):
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("[...document.querySelectorAll('html, section')].every(x => x.scrollWidth <= x.clientWidth)")
    table = page.locator(".metrics").first
    assert table.locator("thead th:visible").all_inner_texts() == ["AUC"]
    plots = table.locator("tbody svg").evaluate_all(BOXES)
    aucs, others = (table.locator(f"[data-heading^={name}]").evaluate_all(BOXES) for name in ("AUC", "nDCG"))
    for plot, auc, other in zip(plots, aucs, others[::2], strict=True):
        assert plot["top"] <= auc["top"] < auc["bottom"] <= plot["bottom"] <= other["top"]
    cells = page.locator("thead th, table :is(span, small)").evaluate_all(BOXES)
    assert len(cells) > 200
    assert not [
        (one["text"], other["text"])
        for one, other in combinations(cells, 2)
        if max(one["left"], other["left"]) < min(one["right"], other["right"]) + 4
        and max(one["top"], other["top"]) < min(one["bottom"], other["bottom"]) - 2
    ]


def test_on_paper_no_row_is_cut_and_no_heading_is_stranded(page):
    page.set_viewport_size({"width": 720, "height": 700})
    page.emulate_media(media="print")
    for height in range(700, 1100, 23):
        sheets, faults = page.evaluate(FAULTS_ON_PAPER, height)
        assert (sheets > 3, faults) == (True, []), height
    page.emulate_media(media="screen")
    page.reload()
