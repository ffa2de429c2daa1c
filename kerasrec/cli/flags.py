"""absl flags made from dataclasses."""

import textwrap
import typing
from collections.abc import Callable, Sequence
from dataclasses import fields
from typing import Any, TypeVar

from absl import flags

from kerasrec.errors import KerasrecError

T = TypeVar("T")

_DEFINERS: dict[type, Callable[..., Any]] = {
    bool: flags.DEFINE_boolean,
    int: flags.DEFINE_integer,
    float: flags.DEFINE_float,
    str: flags.DEFINE_string,
    tuple: flags.DEFINE_multi_string,
}


class Flags:
    """A flag for each field of some dataclasses, with the field's default and its `help` metadata."""

    def __init__(self, groups: Sequence[type]) -> None:
        self._groups, self._values = groups, flags.FlagValues()
        for group in groups:
            for field in fields(group):
                kinds = (field.type, typing.get_origin(field.type), *typing.get_args(field.type))
                define = next(_DEFINERS[kind] for kind in kinds if kind in _DEFINERS)
                define(field.name, field.default, field.metadata["help"], flag_values=self._values)

    def parse(self, arguments: Sequence[str]) -> None:
        try:
            _, *stray = self._values(["kerasrec", *arguments])
        except flags.Error as error:
            raise KerasrecError(f"{error}. --help lists the flags.") from error
        if stray:
            raise KerasrecError(f"{stray[0]!r} is not a flag. Write --name=value; --help lists the flags.")

    def given(self, group: type) -> dict[str, Any]:
        """The values of those of the group's flags that were typed."""
        return {
            field.name: self._values[field.name].value for field in fields(group) if self._values[field.name].present
        }

    def read(self, group: type[T]) -> T:
        return group(**self.given(group))

    def help(self) -> str:
        lines = []
        for group in self._groups:
            for field in fields(group):
                default = "" if field.default in (None, "", ()) else f"={field.default}"
                first = f"  --{field.name}{default.lower()}".ljust(29) + " "
                lines += textwrap.wrap(field.metadata["help"], 110, initial_indent=first, subsequent_indent=" " * 30)
            lines.append("")
        return "\n".join(lines).rstrip()
