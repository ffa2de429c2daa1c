"""absl flags made from dataclasses."""

import logging
import re
import textwrap
import typing
from collections.abc import Callable, Sequence
from dataclasses import fields
from typing import Any

from absl import flags

from kerasrec.errors import KerasrecError

_DEFINERS: dict[type, Callable[..., Any]] = {
    bool: flags.DEFINE_boolean,
    int: flags.DEFINE_integer,
    float: flags.DEFINE_float,
    str: flags.DEFINE_string,
    tuple: flags.DEFINE_multi_string,
}
_LISTS = ("events", "articles", "columns", "click_events", "view_events")
"""Repeating one of these adds to it. Typed ones replace a flag file's."""


class Flags:
    """A flag for each field of some dataclasses, with the field's default and its `help` metadata."""

    def __init__(self, groups: Sequence[type]) -> None:
        self.groups, self._values = groups, flags.FlagValues()
        self._typed, self._all = flags.FlagValues(), flags.FlagValues()  # these keep every value of a repeated flag
        flags.DEFINE_multi_string("skipped_file", [], "A flag file.", flag_values=self._typed)
        for group in groups:
            for field in fields(group):
                kinds = (field.type, typing.get_origin(field.type), *typing.get_args(field.type))
                if field.name in self._values:
                    raise KerasrecError(f"The model's option {field.name} is also a flag of the command. Rename it.")
                if not (define := next((_DEFINERS[kind] for kind in kinds if kind in _DEFINERS), None)):
                    raise KerasrecError(f"The option {field.name} must be a bool, int, float or str, to be a flag.")
                define(field.name, field.default, field.name, flag_values=self._values)
                for values in (self._typed, self._all) if define is not flags.DEFINE_boolean else ():
                    flags.DEFINE_multi_string(field.name, [], field.name, flag_values=values)

    def parse(self, arguments: Sequence[str], known_only: bool = False) -> None:
        """With `known_only`, a first look that passes over other flags and says nothing."""
        try:
            _, *stray = self._values(["kerasrec", *arguments], known_only)
        except flags.Error as error:
            raise KerasrecError(f"{error}. --help lists the flags.") from error
        if known_only:
            return
        if stray:
            raise KerasrecError(f"{stray[0]!r} is not a flag. Write --name=value; --help lists the flags.")
        self._all(["kerasrec", *arguments], known_only=True)
        self._typed(["kerasrec", *(re.sub(r"^--?flagfile\b", "--skipped_file", word) for word in arguments)], True)
        for name in self._all:
            flag, values = self._values[name], self._typed[name].value or self._all[name].value
            several = isinstance(flag, flags.MultiFlag)
            if name in _LISTS and values:
                flag.value = values if several else ",".join(values)
            elif not several and len(typed := self.typed(name)) > 1:
                message = "--%s is given more than once, as %s. The last one counts."
                logging.getLogger("kerasrec").warning(message, name, " and ".join(typed))

    def typed(self, name: str) -> list[str]:
        """The distinct values that a flag has on the command line itself."""
        return list(dict.fromkeys(self._typed[name].value or ()))

    def given(self, group: type) -> dict[str, Any]:
        """The values of those of the group's flags that were typed."""
        return {
            field.name: self._values[field.name].value for field in fields(group) if self._values[field.name].present
        }

    def read[T](self, group: type[T]) -> T:
        return group(**self.given(group))

    def help(self) -> str:
        lines = []
        for group in self.groups:
            for field in fields(group):
                default = "" if field.default in (None, "", ()) else f"={field.default}"
                first = (
                    f"  --{field.name}{default.lower() if isinstance(field.default, bool) else default}".ljust(29) + " "
                )
                words = field.metadata.get("help", "An option of your model.")
                lines += textwrap.wrap(words, 110, initial_indent=first, subsequent_indent=" " * 30)
            lines.append("")
        return "\n".join(lines).rstrip()
