"""The papers' equations in plain NumPy, one article and one reader at a time, with a dense adjacency matrix."""

import numpy as np


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def relu(x):
    return np.maximum(x, 0)


def softmax(logits):
    weights = np.exp(logits - logits.max(axis=-1, keepdims=True, initial=-np.inf))
    return weights / weights.sum(axis=-1, keepdims=True)


def additive_attention(states, kernel, bias, query=None):
    hidden = np.tanh(states @ kernel + bias)
    return softmax((hidden if query is None else hidden @ query)[:, 0]) @ states


def attend(query, states, query_kernel, bias, key_kernel):
    return softmax((states @ key_kernel.T) @ (query @ query_kernel + bias) / np.sqrt(len(bias))) @ states


def gate(states, memory, kernel, memory_kernel, bias):
    return sigmoid(states @ kernel + memory @ memory_kernel + bias) * states


def convolve(words, kernel, bias):
    window = len(kernel)
    padded = np.pad(words, (((window - 1) // 2, window // 2), (0, 0)))
    states = [np.einsum("wd,wdf->f", padded[i : i + window], kernel) for i in range(len(words))]
    return relu(np.reshape(states, (len(words), len(bias))) + bias)


def gru(inputs, state, kernel, recurrent_kernel, bias):
    for x in inputs:
        (xz, xr, xh), (hz, hr, hh) = np.split(x @ kernel + bias[0], 3), np.split(state @ recurrent_kernel + bias[1], 3)
        update = sigmoid(xz + hz)
        state = update * state + (1 - update) * np.tanh(xh + sigmoid(xr + hr) * hh)
    return state


def lstm(inputs, kernel, recurrent_kernel, bias):
    state = cell = np.zeros(len(recurrent_kernel))
    states = np.zeros((len(inputs), len(state)))
    for step, x in enumerate(inputs):
        i, f, c, o = np.split(x @ kernel + state @ recurrent_kernel + bias, 4)
        cell = sigmoid(f) * cell + sigmoid(i) * np.tanh(c)
        states[step] = state = sigmoid(o) * np.tanh(cell)
    return states, cell


def bilstm(inputs, *weights):
    (forward, first), (backward, second) = lstm(inputs, *weights[:3]), lstm(inputs[::-1], *weights[3:])
    return np.hstack([forward, backward[::-1]]), np.hstack([first, second])


def self_attention(inputs, heads, *kernels):
    parts = zip(*(np.split(inputs @ kernel, heads, axis=1) for kernel in kernels), strict=True)
    return np.hstack([softmax(query @ key.T / np.sqrt(key.shape[1])) @ value for query, key, value in parts])


def gcn(articles, categories, *kernels):
    present = np.unique(categories)
    member = np.asarray(categories)[:, None] == present
    adjacency = np.block([[member @ member.T, member], [member.T, np.ones((len(present),) * 2)]]).astype(float)
    scale = np.diag(adjacency.sum(axis=1) ** -0.5)
    nodes = np.vstack([articles, np.zeros((len(present), articles.shape[1]))])
    for kernel in kernels:
        nodes = relu(scale @ adjacency @ scale @ nodes @ kernel) + nodes
    return nodes[: len(articles)]


def mapped_mean(history, kernel, bias=0):
    return history.sum(axis=0) / max(len(history), 1) @ kernel + bias


class Reference:
    """A zoo model's scores, from its weights and id tables alone."""

    def __init__(self, model):
        self.name, self.settings, self.features = model.name, model.options, model.features
        layers = [*model.news_encoder.layers, *model.user_encoder.layers, *model.scorer.layers]
        self.weights = {layer.name: [np.float64(w) for w in layer.get_weights()] for layer in layers}

    def scores(self, log):
        news = np.array([self.news(log.articles, row) for row in range(len(log.articles))])
        categories, scores = self.rows("category", log.articles.categories), []
        for i, user in enumerate(self.rows("user", log.user_ids[log.users])):
            history = log.histories[i][-self.settings.history_length :]
            for candidate in news[log.candidates[i]]:
                scores.append(
                    self.score(self.user(user, news[history], categories[history], candidate), news[history], candidate)
                )
        return np.array(scores)

    def rows(self, name, values):
        return np.array([self.features[name].row(value) if name in self.features else 0 for value in values])

    def score(self, user, history, candidate):
        """With a projection, the model's own part is added to the mean of the history."""
        if not self.settings.projection:
            return user @ candidate
        mean = mapped_mean(history, *self.weights["mean_projection"])
        if "score_gate" in self.weights:
            return 16 * (mean + self.weights["score_gate"][0].item() * user) @ candidate
        return 16 * (mean + self.dense("user_projection", user)) @ candidate

    def dense(self, name, x):
        kernel, bias = self.weights[name]
        return x @ kernel + bias

    def pool(self, name, states):
        return additive_attention(states, *self.weights[f"{name}_attention"])

    def news(self, articles, row):
        vector = self.unprojected(articles, row)
        if self.settings.projection:
            vector = self.dense("news_projection", vector)
            return vector / np.linalg.norm(vector)
        return vector

    def unprojected(self, articles, row):
        w, settings = self.weights, self.settings
        texts = {"title": articles.titles[row], "abstract": articles.abstracts[row]}
        ids = {name: self.features["title"].tokenizer.encode([text], 1000)[0] for name, text in texts.items()}
        words = {name: w["words"][0][ids[name][: getattr(settings, f"{name}_length")]] for name in texts}
        if self.name == "nrms":
            return self.pool("title", self_attention(words["title"], settings.heads, *w["title_heads"]))
        labels = {"category": articles.categories[[row]], "subcategory": articles.subcategories[[row]]}
        labels = {name: w[f"{name}_vectors"][0][self.rows(name, value)[0]] for name, value in labels.items()}
        if self.name == "cne_sue":
            return np.hstack([*self.collaborate(words), *labels.values()])
        pooled = [self.pool(name, convolve(words[name], *w[f"{name}_cnn"])) for name in texts if f"{name}_cnn" in w]
        if self.name == "naml":
            views = [relu(self.dense(f"{name}_view", vector)) for name, vector in labels.items()]
            return self.pool("view", np.array([*pooled, *views]))
        return np.hstack([*labels.values(), *pooled])

    def collaborate(self, words):
        w, other = self.weights, {"title": "abstract", "abstract": "title"}
        read = {name: bilstm(words[name], *w[f"{name}_lstm"]) for name in other}
        states = {name: read[name][0] for name in other}
        if self.settings.cross_selection:
            states = {name: gate(states[name], read[other[name]][1], *w[f"{name}_gate"]) for name in other}
        own = {name: self.pool(name, states[name]) for name in other}
        if not self.settings.cross_attention:
            return own.values()
        return [own[name] + attend(own[other[name]], states[name], *w[f"{name}_cross_attention"]) for name in other]

    def user(self, user, history, categories, candidate):
        if self.name.startswith("lstur"):
            return self.long_and_short(user, history)
        if not len(history):
            return np.zeros_like(candidate)
        if self.name == "nrms":
            history = self_attention(history, self.settings.heads, *self.weights["history_heads"])[:, : len(candidate)]
        if self.name == "cne_sue":
            history = gcn(history, categories, *self.weights.get("gcn", []))
            if self.settings.cluster_attention:
                within, across = (self.weights["cluster_attention"][part] for part in (slice(3), slice(3, 6)))
                clusters = np.array([attend(candidate, history[categories == k], *within) for k in set(categories)])
                clusters = relu(self.dense("cluster_map", clusters)) + clusters
                return attend(candidate, clusters, *across)
        return self.pool("history", history)

    def long_and_short(self, user, history):
        if self.settings.long_term:
            table, *widen = self.weights["long_term"]
            long_term = (table[user] @ widen[0] if widen else table[user]) * (user > 0)
            if not self.settings.short_term:
                return long_term
        weights = self.weights["short_term"]
        if self.name == "lstur_ini" and self.settings.long_term:
            return gru(history, long_term, *weights)
        short_term = gru(history, np.zeros(len(weights[1])), *weights)
        return np.hstack([short_term, long_term]) if self.settings.long_term else short_term
