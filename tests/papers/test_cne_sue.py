"""The model as the paper writes it, as its authors ran it, and with one text."""

from dataclasses import replace

import numpy as np
import pytest

import kerasrec
from kerasrec.data.attributes import Attributes
from tests.papers.plain import Plain
from tests.reference import attend, bilstm, gate, relu
from tests.support import TINY, awkward, clean, tiny

AS_RUN = dict.fromkeys(["learned_proxies", "gcn_bias", "gcn_skip", "wide_attention", "padding_cluster"], True)


def with_bodies(log):
    bodies = Attributes.of({"body": [" ".join(title.split()[::-1]) for title in log.articles.titles]})
    return replace(log, articles=replace(log.articles, attributes=bodies))


class CneSue(Plain):
    def news(self, article):
        texts = [text for text in ("title", "abstract", "body") if text in article]
        states, memories = zip(*(bilstm(self.words(article, x), *self.w[f"{x}_lstm"]) for x in texts), strict=True)
        labels = [
            self.label(article, column) for column in ("category", "subcategory") if getattr(self.options, column)
        ]
        if len(texts) == 1:
            return np.hstack([self.pool(texts[0], states[0]), *labels])
        gated = [gate(states[i], memories[1 - i], *self.w[f"{x}_gate"]) for i, x in enumerate(texts)]
        own = [self.pool(x, gated[i]) for i, x in enumerate(texts)]
        cross = [attend(own[1 - i], gated[i], *self.w[f"{x}_cross_attention"]) for i, x in enumerate(texts)]
        return np.hstack([*np.add(own, cross), *labels])

    def gcn(self, clicks, categories):
        options, present = self.options, np.unique(categories)
        member = categories[:, None] == present
        adjacency = np.block([[member @ member.T, member], [member.T, np.ones((len(present),) * 2)]])
        scale = np.diag(adjacency.sum(axis=1) ** -0.5)
        proxies = self.w["proxies"][0][present] if options.learned_proxies else 0 * clicks[: len(present)]
        nodes = np.vstack([clicks, proxies])
        for i, kernel in enumerate(self.w["gcn"][: options.gcn_depth]):
            nodes = relu(scale @ adjacency @ scale @ nodes @ kernel + options.gcn_bias * self.w["gcn"][-1][i]) + nodes
        return nodes[: len(clicks)] + options.gcn_skip * clicks

    def score(self, history, candidate, reader):
        target, weights = self.news(candidate), self.w["cluster_attention"]
        categories = np.array([article["category"] for article in history], int)
        rows = self.gcn(np.reshape([self.news(article) for article in history], (-1, len(target))), categories)
        clusters = [attend(target, rows[categories == k], *weights[:3]) for k in set(categories)]
        if self.options.padding_cluster:
            clusters.append(self.w["padding_row"][0].ravel() * (len(history) < self.options.history_length))
        clusters = np.reshape(clusters, (-1, len(target)))
        return attend(target, relu(self.dense("cluster_map", clusters)) + clusters, *weights[3:]) @ target


def test_as_written(monkeypatch):
    monkeypatch.delitem(TINY["cne_sue"], "category_dim")
    logs = with_bodies(clean()), with_bodies(awkward())
    plain = CneSue("cne_sue", *logs, body=True, category=False, subcategory=False)
    assert plain.model.news_encoder.input.keys() == {"title", "title_mask", "body", "body_mask"}
    plain.check()


def test_as_run():
    plain = CneSue("cne_sue", attention_dim=2, **AS_RUN)
    assert len(plain.w["cluster_attention"][1]) == (4 * 4 + 2 * 3) // 4
    plain.check()
    grown = kerasrec.grow(plain.model, awkward())
    assert grown.user_encoder.get_layer("proxies").input_dim == grown.features["category"].rows


@pytest.mark.parametrize(
    ("options", "text"), [({"content": False}, "title"), ({"title": False, "body": True}, "abstract")]
)
def test_one_text(options, text):
    plain = CneSue("cne_sue", **options)
    assert list(plain.model.features[text].inputs) == [text]
    plain.check()


def test_no_text_is_refused():
    with pytest.raises(kerasrec.KerasrecError, match="title, content or both"):
        tiny("cne_sue", title=False, content=False)
