import json
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pytest

from kerasrec.report import Listed, Scored, build_report, example_rankings, write_report
from kerasrec.report.axes import Axis

MARKUP = '"></title><script>x</script><img src=y> &amp; {{ 1 }} 新聞 '


class Page(HTMLParser):
    """The report on one model, written and read back."""

    def __init__(self, folder, log, model, **options):
        super().__init__()
        self.tags, self.attributes, self.text = set(), [], ""
        self.report = build_report(log, [model], **options)
        self.feed(write_report(self.report, folder, example_rankings(log, model)).read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.text += data


def test_titles_and_ids_stay_text_and_stay_out_of_the_json(tmp_path, newsroom, sharp, questions):
    log, articles = newsroom.dev, newsroom.dev.articles
    articles = replace(articles, titles=MARKUP + "title" + articles.titles, categories=MARKUP + articles.categories)
    log = replace(log, articles=articles, ids=MARKUP + "id" + log.ids, notes=(MARKUP + "note",))
    model = Scored(MARKUP + "model", sharp, history={"loss": [1.0]})
    lists = [Listed(MARKUP + "lister", np.full((len(questions), 10), -1))]
    page = Page(tmp_path, log, model, name=MARKUP + "data", questions=questions, lists=lists)
    assert all(MARKUP + kind in page.text for kind in ("title", "id", "note", "model", "data", "lister"))
    assert not page.tags & {"script", "img", "link"}
    assert not {name for name, _ in page.attributes} & {"src", "href"}
    saved = json.loads((tmp_path / "metrics.json").read_text())
    assert saved == page.report
    assert not any(MARKUP + kind in str(saved) for kind in ("title", "id"))


def test_a_diverged_learning_curve_is_drawn_up_to_its_gap(tmp_path, newsroom, sharp):
    history = {"loss": [np.float32(1.5), 1.25, np.nan], "val_auc": [0.6, 0.6], "val_mrr": [np.nan]}
    page = Page(tmp_path, newsroom.dev, Scored("m", sharp, history=history, best_epoch=2))
    assert page.report["rankers"][0]["learning_curve"]["loss"] == [1.5, 1.25, None]
    assert page.attributes.count(("class", "path")) == page.attributes.count(("class", "ring")) == 2
    assert "Epoch 2: 1.25" in page.text
    assert "Validation MRR" not in page.text
    assert "This data is simulated" in page.text


def test_one_impression_gives_a_page_that_claims_nothing(tmp_path, newsroom):
    log = replace(newsroom.dev.take(slice(1)), format="events", negatives_drawn=True)
    page = Page(tmp_path, log, Scored("m", np.full(len(log.candidates[0]), -np.inf)))
    assert "too few readers to tell" in page.text
    assert "were drawn" in page.text
    assert "simulated" not in page.text


def test_a_log_of_clicks_alone_leads_with_the_lists(tmp_path, newsroom, sharp, questions):
    lists = [Listed("m", np.tile(questions.answers[:, None], 10))]
    log, model = replace(newsroom.dev, negatives_drawn=True), Scored("m", sharp)
    text = Page(tmp_path, log, model, questions=questions, lists=lists).text
    assert text.index("Hit rate@10") < text.index("Ranking drawn candidates") < text.rindex("no measure of real lists")
    assert "Example rankings" not in text


def test_examples_show_the_top_and_a_click_below_it(newsroom):
    log = newsroom.dev.take(np.flatnonzero(newsroom.dev.candidates.lengths > 12)[:1])
    scores = np.arange(len(log.candidates[0])) - 1000.0 * log.labels[0]
    [example] = example_rankings(log, Scored("m", scores))
    assert example.ranking[0].article.title == log.articles.titles[log.candidates[0][scores.argmax()]]
    assert [(row.rank, row.clicked) for row in example.ranking[:5]] == [(rank, False) for rank in range(1, 6)]
    assert (example.ranking[-1].rank, example.ranking[-1].clicked) == (len(scores), True)
    assert example.history[0].title == log.articles.titles[log.histories[0][-1]]


@pytest.mark.parametrize("values", [[0.5], [0, 0], [-0.033, 0.048, None], [0.5, 1], [1.3, 4e6]])
def test_an_axis_holds_its_values_with_a_few_ticks(values):
    axis = Axis(values)
    assert 2 <= len(axis.ticks) <= 6
    assert all(0 <= float(axis.across(value).rstrip("%")) <= 100 for value in values if value is not None)
