"""Whole files, from archgen's templates or the user's own."""

import re
import shlex
import traceback
from collections.abc import Callable
from typing import Any

import jinja2
from jinja2.sandbox import SandboxedEnvironment

from archgen._base.errors import ArchgenError, RefusedError
from archgen._base.files import shipped_folder
from archgen._base.phrases import one_line
from archgen._model.plan import BuildPlan
from archgen._plan.dialects import DIALECTS, Spelling, spell
from archgen._render.data import Data

_USER_TEMPLATE = "<template>"  # the file name that Jinja2 gives to a template made from a string


def _comment(text: str) -> str:
    """A final backslash would carry a Make or C comment on to the next line."""
    return re.sub(r"\\\s*$", r"\\.", one_line(text))


def _make(text: str) -> str:
    """The right side of `:=`. An empty `$()` keeps a backslash from escaping what follows."""
    return one_line(text).replace("$", "$$").replace("\\", "\\$()").replace("#", "\\#")


def _cmake(text: str) -> str:
    return '"' + re.sub(r'([\\"$@])', r"\\\1", text) + '"'


def _python(value: object) -> str:
    """`str` raises for a name that the template does not have, and `repr` would not."""
    return repr(str(value) if isinstance(value, jinja2.Undefined) else value)


def _word_by_word(quote: Callable[[str], str]) -> Callable[[object], str]:
    return lambda value: " ".join(
        quote(str(each)) for each in (value if isinstance(value, list | tuple) else [value])
    )


_FILTERS: dict[str, Any] = {
    "comment": _word_by_word(_comment),
    "make": _word_by_word(_make),
    "cmake": _word_by_word(_cmake),
    "shell": _word_by_word(shlex.quote),
    "python": _python,
}


def shipped(name: str, **values: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(shipped_folder("templates")),
        autoescape=".html" in name,
        undefined=jinja2.StrictUndefined,
        keep_trailing_newline=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(_FILTERS)
    return environment.get_template(f"{name}.j2").render(values)


def settings_file(name: str, plan: BuildPlan, data: Data, command: str) -> str:
    """A file of every dialect that can say the plan; what differs is said in its comments."""
    spellings = {}
    for dialect in DIALECTS:
        try:
            spellings[dialect] = spell(plan, dialect)
        except RefusedError as error:
            spellings[dialect] = Spelling("", (error.fact,))
    return shipped(name, **data, spellings=spellings, command=command)


class _Dialects:
    """Spells on demand, so that only the dialects that a template uses can warn or refuse."""

    def __init__(self, plan: BuildPlan, warnings: list[str]) -> None:
        self._plan, self._warnings = plan, warnings

    def __getitem__(self, name: str) -> str:
        spelling = spell(self._plan, name)
        self._warnings += spelling.warnings
        return spelling.text


def users_file(text: str, path: str, plan: BuildPlan, data: Data, command: str) -> Spelling:
    environment = SandboxedEnvironment(undefined=jinja2.StrictUndefined, keep_trailing_newline=True)
    environment.filters.update(_FILTERS)
    warnings: list[str] = []
    try:
        page = environment.from_string(text).render(data, dialects=_Dialects(plan, warnings), command=command)
    except ArchgenError:
        raise
    except Exception as error:  # a template is a program, and can raise anything
        frames = traceback.extract_tb(error.__traceback__)
        line = getattr(error, "lineno", None) or next(
            (frame.lineno for frame in reversed(frames) if frame.filename == _USER_TEMPLATE), 1
        )
        hint = f"a template has {', '.join(data)}, command, and dialects.NAME for {', '.join(DIALECTS)}"
        raise ArchgenError(str(error), place=f"{path}:{line}", hint=hint) from None
    return Spelling(page, tuple(dict.fromkeys(warnings)))
