"""The JSON that the server takes and gives, with its limits."""

from dataclasses import fields
from datetime import datetime
from typing import Annotated, Any, Literal, Self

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
    model_validator,
)

from kerasrec.reading.options import MAX_CANDIDATES
from kerasrec.reading.schemas import ARTICLES
from kerasrec.serving.messages import Reason
from kerasrec.serving.rules import Rules

MOST_ITEMS = 1000
"""Articles or events in one request, and clicks in one history."""
LONGEST_PAGE = 100
NO_NUL = r"^[^\x00]*$"
"""PostgreSQL cannot hold that character in text."""

Name = Annotated[str, StringConstraints(strip_whitespace=True, max_length=256)]
WholeId = Annotated[StrictInt, Field(gt=-(10**64), lt=10**64)]
Id = Annotated[Name, StringConstraints(min_length=1, pattern=NO_NUL)] | WholeId
RequestId = Annotated[str, StringConstraints(max_length=60_000)]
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
    history: Annotated[list[Click], Field(max_length=MOST_ITEMS, fail_fast=True)] | None = Field(
        None, description="Clicked articles, oldest first. The default is the history that the server keeps."
    )
    user: Id | None = Field(None, description="Leave this out for an anonymous reader.")
    article: Id | None = Field(None, description="The page being read.")
    context: dict[Name, Value] = Field({}, description="The events' columns that the model reads, such as the device.")


_RULE_TYPES: dict[Any, Any] = {
    tuple[str, ...]: Ids,
    float: Number,
    float | None: Number | None,
    dict[str, Any] | None: dict[Name, Value] | None,
}
RulesBody = create_model(  # type: ignore[call-overload]
    "RulesBody",
    __base__=Body,
    k=(int, Field(10, ge=1, le=LONGEST_PAGE, description="The length of the list.")),
    after=(RequestId | None, Field(None, description="The `request` of the page before this one.")),
    **{
        rule.name: (_RULE_TYPES.get(rule.type, rule.type), Field(rule.default, description=rule.metadata["help"]))
        for rule in fields(Rules)
    },
)


class RecommendBody(RulesBody, QueryBody):  # type: ignore[misc, valid-type]
    explain: bool = Field(False, description="Name the history's articles whose removal lowers each score most.")


class SimilarBody(RulesBody):  # type: ignore[misc, valid-type]
    article: Id
    user: Id | None = Field(None, description="In an experiment, this chooses the model.")


class RankBody(QueryBody):
    candidates: Ids


class ArticleBody(BaseModel):
    """An article, with any further fields. For a known id, those that are left out stay as they were."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[Name, Value]

    id: Id
    title: str = Field("", max_length=1000, description="Required if the model reads titles.")
    abstract: str = Field("", max_length=20_000)
    category: Name = ""
    subcategory: Name = ""
    published: datetime | None = Field(None, description="ISO 8601. The default is when it first came.")
    expires: datetime | None = Field(None, description="When it stops being shown. null is never.")

    @model_validator(mode="after")
    def _one_name_for_the_date(self) -> Self:
        """An embargo under another name would be lost beside the time of arrival."""
        names = list(self.model_extra or ())
        if not self.published and "published" in (found := ARTICLES.find(names, "")):
            raise ValueError(f"call {names[found['published']]!r} `published`")
        return self


class ArticlesBody(Body):
    articles: list[ArticleBody] = Field(min_length=1, max_length=MOST_ITEMS, fail_fast=True)


class EventBody(QueryBody):
    id: Id | None = Field(None, description="With one, the event counts once however often it is sent.")
    request: RequestId | None = Field(None, description="That of the answer. Alone, it says that all of it was shown.")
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
    explored: bool = False
    attributes: dict[str, Any] = {}


class Items(BaseModel):
    request: str = Field(description="Names this answer in `after`, and in the events that report on it.")
    model: str
    articles: list[Item]
    unknown: list[str] = Field(description="The request's article ids that the server does not have, or may not show.")


class Found(Items):
    more: bool = Field(description="Whether a higher `offset` finds more.")


class Receipt(BaseModel):
    count: int = Field(description="How many articles or events were written to the store, or erased from it.")
    unknown: list[str] = Field(default=[], description="The article ids that the server does not have.")


class Reader(BaseModel):
    user: str
    model: str = Field(description="The one that answers this reader.")
    in_model: bool = Field(description="Whether a model's file holds the reader, until `kerasrec forget` is run on it.")
    history: list[dict[str, str]]
    events: list[dict[str, Any]]


class ClickRate(BaseModel):
    model: str
    readers: int
    shown: int = Field(description="The answers that events name.")
    clicked: int = Field(description="Those of them with a click.")
    click_rate: float
    interval: tuple[float, float] = Field(description="At 95%.")
    difference: float | None = Field(None, description="From the first model, which is the one shown most.")
    difference_interval: tuple[float, float] | None = None


class Experiment(BaseModel):
    experiment: str = Field(description="Stands for one choice of --model and --split.")
    since: str
    until: str
    models: list[ClickRate]


class Served(BaseModel):
    name: str
    share: float
    version: str | None = Field(description="The start of the SHA-256 of its file.")


class Health(BaseModel):
    status: Literal["ok", "degraded"]
    model: str = Field(description="The first of `models`.")
    models: list[Served]
    articles: int
    last_event_age: float | None = Field(description="In seconds.")
    store_writable: bool
    failing: list[str] = Field(description="Background jobs whose latest attempt failed. The server's log says why.")


class Problem(BaseModel):
    detail: str
