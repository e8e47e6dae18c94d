"""Write reference.md from public_api.toml and the docstrings: `python docs/make_reference.py`."""

import inspect
import re
import tomllib
from operator import attrgetter
from pathlib import Path
from textwrap import dedent
from typing import Any

import recsys

FILE = Path(__file__).with_name("reference.md")
API_FILE = Path(__file__).with_name("public_api.toml")
OPENING = """\
# Python reference

`docs/make_reference.py` writes this page from the docstrings. Start with the [guide](python.md);
the [estimators](estimators.md) have a page of their own. In the examples, `events`, `products` and
`customers` come from `recsys.testing.example_frames()`, `history` is made of them, and `directory` is
a `Path`. Only what is listed here is public.
"""


def load_public_api() -> dict[str, dict[str, Any]]:
    """Return the objects that public_api.toml lists, by chapter and by name."""
    chapters = tomllib.loads(API_FILE.read_text())
    return {
        title: {name: attrgetter(name)(recsys) for name in names}
        for title, names in chapters.items()
    }


def is_member(name: str) -> bool:
    """Return True for a method or property, which is listed after its class."""
    return "." in name and name[0].isupper()


def entry(name: str, thing: Any, level: int) -> str:
    summary, *sections = re.split(r"\n(\w+)\n-+\n", inspect.cleandoc(thing.__doc__))
    parts = [f"{'#' * level} `{name}{_signature(thing)}`", summary.strip()]
    parts += map(_section, sections[::2], sections[1::2], strict=True)
    return "\n\n".join(parts)


def _signature(thing: Any) -> str:
    if not inspect.isfunction(thing):
        return ""
    parameters = inspect.signature(thing).parameters.values()
    plain = [str(one.replace(annotation=one.empty)) for one in parameters if one.name != "self"]
    return f"({', '.join(plain)})"


def _section(title: str, text: str) -> str:
    if title == "Examples":
        return f"```pycon\n{text.strip()}\n```"
    items = []
    for item in re.split(r"\n(?=\S)", text.strip()):
        head, _, body = item.partition("\n")
        name, _, kind = head.partition(" : ")
        words = f"- `{name}`" + f" ({kind})" * bool(kind) + ": " * bool(body) + dedent(body)
        items.append(re.sub(r"\n(?=.)", "\n  ", words))
    return "\n".join([f"{title}:\n", *items])


def page() -> str:
    parts = [OPENING.strip()]
    for title, objects in load_public_api().items():
        parts.append(f"## {title}")
        for name, public_object in objects.items():
            parts.append(entry(name, public_object, 4 if is_member(name) else 3))
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    FILE.write_text(page())
