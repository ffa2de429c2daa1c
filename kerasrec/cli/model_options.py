"""The flags of the model that `kerasrec train` is about to train, with the defaults that the run will use."""

from collections.abc import Sequence
from dataclasses import fields, is_dataclass, make_dataclass
from types import ModuleType
from typing import Any

from kerasrec import zoo
from kerasrec.cli.flags import Flags
from kerasrec.models.architecture import Architecture, architecture_of, warm_options
from kerasrec.models.options import joined
from kerasrec.saving.archive import read_config
from kerasrec.saving.loading import locate
from kerasrec.settings import MODELS
from kerasrec.training import own_code
from kerasrec.training.options import Run, starts_cold


def option_class(plan: Run, code: ModuleType | None, arguments: Sequence[str]) -> type:
    if plan.init:
        return _recipe_class(read_config(locate(plan.init))["config"].get("recipe", {}))
    architecture = architecture_of(own_code.builder(plan.model, code))

    def describe(given: dict[str, Any]) -> type:
        return architecture.option_class(given) if architecture else _any_class(code)

    flags = Flags([group := describe({})])
    flags.parse(arguments, known_only=True)
    given = flags.given(group)
    if not starts_cold(plan, given, simulated=False):
        given = warm_options(architecture, given)
    return joined([group], {member.name: given.get(member.name, member.default) for member in fields(describe(given))})


def _zoo_classes() -> list[type]:
    architectures: list[Architecture] = [getattr(zoo, name) for name in MODELS]
    return [architecture.option_class({}) for architecture in architectures]


def _any_class(code: ModuleType | None) -> type:
    """For a builder that cannot be asked without its log: its file's dataclasses, and the zoo's."""
    own = [value for value in vars(code).values() if isinstance(value, type) and is_dataclass(value)]
    return joined([*(group for group in own if group.__module__ == getattr(code, "__name__", "")), *_zoo_classes()], {})


def _recipe_class(recipe: dict[str, Any]) -> type:
    """The options of a trained model, with its values."""
    plain = {name: value for name, value in recipe.items() if isinstance(value, bool | int | float | str)}
    own = make_dataclass("Own", [(name, type(value), value) for name, value in plain.items()])
    members = [member for member in fields(joined([*_zoo_classes(), own], plain)) if member.name in recipe]
    return make_dataclass("Options", [(member.name, member.type, member) for member in members])
