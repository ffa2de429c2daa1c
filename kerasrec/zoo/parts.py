"""What several papers' files share."""

import logging
from dataclasses import dataclass

from keras.layers import Rescaling

import kerasrec
from kerasrec import Article, KerasrecError, option
from kerasrec.backend import Tensor


@dataclass(frozen=True)
class EntityOptions(kerasrec.Options):
    entities: bool = option(True, "Read the articles' entities, if they have any.")
    entity_dim: int = option(100, "The width of an entity's vector.", 1)
    entity_vectors: str | None = option(None, "A file such as MIND's entity_embedding.vec to start them from.")


@dataclass(frozen=True)
class CategoryOptions(kerasrec.Options):
    category: bool = option(True, "Put a vector for the category into the news vector.")
    subcategory: bool = option(True, "Put a vector for the subcategory into the news vector.")


def category_vectors(article: Article, options: CategoryOptions) -> list[Tensor]:
    return [article.category(column) for column in ("category", "subcategory") if getattr(options, column)]


def reads_entities(article: Article, options: EntityOptions) -> bool:
    if not options.entities:
        return False
    if article.has("entities"):
        return True
    if options.entity_vectors:
        raise KerasrecError("entity_vectors is given, but the training log's articles have no entities.")
    logging.getLogger("kerasrec").warning("The articles have no entities, so the model trains without them.")
    return False


def enlarged(vectors: Tensor, options: kerasrec.Options) -> Tensor:
    """News vectors whose products have a logit's range. At unit length, attention over them would stay flat."""
    return Rescaling(4.0)(vectors) if options.projection or options.backbone else vectors
