"""Write api.md from the package's docstrings: python docs/build_api.py."""

import dataclasses
import inspect
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import bandits_jax as bj

HEAD = "# API reference\n\n`python docs/build_api.py` writes this page from the docstrings."


def call(name: str, thing: Any) -> str:
    """A signature with defaults and without types."""
    parameters = [
        each.replace(annotation=each.empty)
        for each in inspect.signature(thing).parameters.values()
        if each.name != "self"
    ]
    return name + re.sub(r"<.*?>", "...", str(inspect.Signature(parameters)))


def prose(docstring: str) -> str:
    """A Google-style docstring as Markdown."""

    def section(match: re.Match[str]) -> str:
        body = textwrap.dedent(match[2]).strip()
        if match[1] == "Example":
            return f"```pycon\n{body}\n```\n"
        return re.sub(r"(?m)^(\*{0,2}\w+): ", r"- `\1`: ", re.sub(r"\n +", " ", body)) + "\n"

    text = inspect.cleandoc(docstring) + "\n"
    return re.sub(r"(?m)^(Args|Attributes|Example):\n((?: {4}.*\n)+)", section, text).strip()


def inherited(kind: type) -> Iterator[str]:
    """The descriptions of the fields that a class takes from bases with no entry of their own."""
    names = {field.name for field in dataclasses.fields(kind)}
    for base in kind.__mro__[1:]:
        for line in prose(base.__doc__ or "").splitlines():
            if (match := re.match(r"- `(\w+)`", line)) and f"{match[1]}: " not in kind.__doc__:
                yield from [line] * (match[1] in names)


def entries(prefix: str, module: Any) -> Iterator[str]:
    yield f"## {prefix}\n\n{prose(module.__doc__)}"
    things = {name: getattr(module, name) for name in sorted(module.__all__, key=str.lower)}
    for name, thing in things.items():
        if inspect.ismodule(thing):
            continue
        yield f"### {prefix}.{name}\n\n`{call(name, thing)}`\n\n{prose(thing.__doc__)}"
        if dataclasses.is_dataclass(thing) and (lines := [*inherited(thing)]):
            yield "\n".join(lines)
        for own in vars(thing) if inspect.isclass(thing) else ():
            member = getattr(thing, own, None)
            getter = getattr(member, "fget", None) or getattr(member, "func", None)
            function = getter or member
            ours = inspect.isroutine(function)
            written = ours and function.__qualname__ == f"{name}.{own}" and function.__doc__
            if written and own[0] != "_":
                shown = own if getter else call(own, member)
                yield f"**`{name}.{shown}`**: {prose(function.__doc__)}"
    for name, thing in things.items():
        if inspect.ismodule(thing):
            yield from entries(f"{prefix}.{name}", thing)


def page() -> str:
    parts = list(entries("bj", bj))
    modules = [part.split()[1] for part in parts if part.startswith("## ")]
    index = " · ".join(f"[{name}](#{name.replace('.', '')})" for name in modules)
    return "\n\n".join([HEAD, index, *parts]) + "\n"


if __name__ == "__main__":
    Path(__file__).with_name("api.md").write_text(page(), encoding="utf-8")
