"""docs/public_api.toml lists the public API, and the reference is generated from it."""

import inspect
import re

import pytest

import recsys
from support.manual import CHAPTERS, PUBLIC_OBJECTS, ROOT, is_member, render_pages


def get_documented_parameters(public_object):
    """Return each numpydoc parameter's type description, by name."""
    lines = re.findall(r"^([\w, *]+?)(?: : (.*))?$", inspect.cleandoc(public_object.__doc__), re.M)
    return {
        name.strip("* "): type_description
        for names, type_description in lines
        for name in names.split(",")
    }


def test_list_matches_exported_names():
    exported = {*recsys.__all__, *(f"testing.{name}" for name in recsys.testing.__all__)}
    listed = {name for name in PUBLIC_OBJECTS if not is_member(name)}
    assert listed == exported | {"lookup.list_for"}


def test_generated_pages_are_current():
    for file_name, content in render_pages().items():
        assert (ROOT / "docs" / file_name).read_text() == content, "Run make_reference.py."


@pytest.mark.parametrize("name", CHAPTERS["Methods"])
def test_method_defaults_are_documented(name):
    documented = get_documented_parameters(PUBLIC_OBJECTS[name])
    for key, field in PUBLIC_OBJECTS[name].model_fields.items():
        if not field.is_required() and field.default is not None:
            assert str(field.default).removesuffix(".0") in documented[key], key
