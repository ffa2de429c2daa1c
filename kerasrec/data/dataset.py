"""A data set's splits, each read when first used."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache, cached_property, partial

from kerasrec.data.log import Articles, Impressions
from kerasrec.errors import KerasrecError

SPLITS = ("train", "dev", "test")
SPLIT_NAMES = {name: name for name in SPLITS} | {"training": "train", "testset": "test"}
SPLIT_NAMES |= dict.fromkeys(("val", "valid", "validation"), "dev")


class Dataset:
    """The `train`, `dev` and `test` impressions of one source. A split that the source lacks is `None`.

    Args:
        name: What reports call the data.
        splits: For each split present, a function that reads it.
        articles: A function that reads the articles of all splits.
        single: The source is one split, which then serves whichever split `split` is asked for.
    """

    def __init__(
        self,
        name: str,
        splits: Mapping[str, Callable[[], Impressions]],
        articles: Callable[[], Articles],
        single: bool = False,
    ) -> None:
        self.name = name
        self.single = single
        self._splits: dict[str, Callable[[], Impressions]] = {}
        previous = None
        for split in filter(splits.__contains__, SPLITS):
            previous = self._splits[split] = cache(partial(_after, previous, splits[split]))
        self._articles = articles

    def __repr__(self) -> str:
        return f"Dataset({self.name!r}, splits={self.split_names})"

    @property
    def split_names(self) -> tuple[str, ...]:
        """The splits present, without reading any."""
        return tuple(self._splits)

    @cached_property
    def articles(self) -> Articles:
        """The articles of all splits. Its rows need not be those that a split's impressions point to."""
        return self._articles()

    @property
    def train(self) -> Impressions | None:
        return self._read("train")

    @property
    def dev(self) -> Impressions | None:
        return self._read("dev")

    @property
    def test(self) -> Impressions | None:
        return self._read("test")

    def split(self, name: str) -> Impressions:
        """The split of that name. `dev`, `valid` and `validation` are the same."""
        if name.lower() not in SPLIT_NAMES:
            raise KerasrecError(f"There is no split called {name!r}. Use train, dev or test.")
        impressions = self._read(self.split_names[0] if self.single else SPLIT_NAMES[name.lower()])
        if impressions is None:
            raise KerasrecError(f"{self.name} has no {name} split. It has: {', '.join(self.split_names)}.")
        return impressions

    def _read(self, split: str) -> Impressions | None:
        return self._splits[split]() if split in self._splits else None


def _after(previous: Callable[[], Impressions] | None, read: Callable[[], Impressions]) -> Impressions:
    return replace(read(), previous=previous)
