"""The JSON that the server takes and gives, with its limits."""

import math
from dataclasses import fields
from datetime import datetime
from typing import Annotated, Any, Self

from pydantic import (
    AllowInfNan,
    BaseModel,
    ConfigDict,
    Discriminator,
    Field,
    StrictBool,
    StrictInt,
    StringConstraints,
    Tag,
    create_model,
)

from kerasrec.reading.options import MAX_CANDIDATES
from kerasrec.serving.messages import Reason, Recommendation
from kerasrec.serving.rules import Rules

MOST_ITEMS = 1000
"""Articles or events in one request, and clicks in one history."""

Name = Annotated[str, StringConstraints(strip_whitespace=True, max_length=256)]
Id = Annotated[Name, StringConstraints(min_length=1)] | StrictInt
Ids = Annotated[list[Id], Field(max_length=MAX_CANDIDATES, fail_fast=True)]
Number = Annotated[float, AllowInfNan(False)]
Scalar = Annotated[str, StringConstraints(max_length=20_000)] | StrictBool | StrictInt | Number
Value = Scalar | list[Scalar] | None
"""Of a further column of the articles or the events."""


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid")  # a misspelt `block` must not pass for no block


class ClickBody(Body):
    id: Id
    time: datetime | None = Field(None, description="The default is just now.")


Click = Annotated[
    Annotated[Id, Tag("as-id")] | Annotated[ClickBody, Tag("as-object")],
    Discriminator(lambda value: "as-object" if isinstance(value, dict) else "as-id"),
]


class QueryBody(Body):
    history: list[Click] = Field(
        [], max_length=MOST_ITEMS, fail_fast=True, description="Clicked articles, oldest first."
    )
    user: Id | None = Field(None, description="Leave this out for an anonymous reader.")
    context: dict[Name, Value] = Field({}, description="The events' columns that the model reads, such as the device.")


_RULE_TYPES: dict[Any, Any] = {tuple[str, ...]: Ids, float | None: Number | None}
RulesBody = create_model(  # type: ignore[call-overload]
    "RulesBody",
    __base__=Body,
    k=(int, Field(10, ge=1, le=100, description="The length of the list.")),
    **{
        rule.name: (_RULE_TYPES.get(rule.type, rule.type), Field(rule.default, description=rule.metadata["help"]))
        for rule in fields(Rules)
    },
)


class RecommendBody(RulesBody, QueryBody):  # type: ignore[misc, valid-type]
    explain: bool = Field(False, description="Name the history's articles whose removal lowers each score most.")


class SimilarBody(RulesBody):  # type: ignore[misc, valid-type]
    article: Id


class RankBody(QueryBody):
    candidates: Ids


class ArticleBody(BaseModel):
    """An article, with any further fields that the model reads."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[Name, Value]

    id: Id
    title: str = Field("", max_length=1000, description="Required if the model reads titles.")
    abstract: str = Field("", max_length=20_000)
    category: Name = ""
    subcategory: Name = ""
    published: datetime | None = Field(None, description="ISO 8601. The default is when it first came.")


class ArticlesBody(Body):
    articles: list[ArticleBody] = Field(min_length=1, max_length=MOST_ITEMS, fail_fast=True)


class EventBody(QueryBody):
    shown: Ids = Field([], description="The list that the reader saw. Leave it out to report a later click.")
    clicked: Ids = []
    time: datetime | None = Field(None, description="The default, and the latest time that counts, is now.")


class EventsBody(Body):
    events: list[EventBody] = Field(min_length=1, max_length=MOST_ITEMS, fail_fast=True)


class ForgetBody(Body):
    user: Id


class Item(BaseModel):
    id: str
    score: float | None = Field(None, description="null for an article that the server does not have.")
    title: str
    category: str
    pinned: bool = False
    because: list[Reason] = []

    @classmethod
    def of(cls, result: Recommendation) -> Self:
        return cls(**{**vars(result), "score": result.score if math.isfinite(result.score) else None})


class Items(BaseModel):
    articles: list[Item]
    unknown: list[str] = Field([], description="The request's article ids that the server does not have.")


class Receipt(BaseModel):
    count: int = Field(description="How many articles or events were written to the store, or erased from it.")
    unknown: list[str] = Field(default=[], description="The events' article ids that the server does not have.")


class Health(BaseModel):
    status: str = "ok"
    model: str
    articles: int


class Problem(BaseModel):
    detail: str
