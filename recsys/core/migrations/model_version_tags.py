"""Complete the MLflow tags of a model version that an earlier release registered."""

import json
from collections.abc import Mapping

# The tags that the first release did not write, with the values that describe its models.
_FIRST_RELEASE_TAGS = {
    "last_source": "0",
    "withdrawn_sources": "0",
    "features_version": "1",
    "plugins": "{}",
    "text_model": "",
    "max_events": "",
}


def migrate_tags(tags: Mapping[str, str]) -> dict[str, str]:
    """Return `tags` and their details together. Earlier releases gave each detail a tag."""
    return {**_FIRST_RELEASE_TAGS, **json.loads(tags.get("details", "{}")), **tags}


def has_recipe_tag(tags: Mapping[str, str]) -> bool:
    """Return False for the `tags` of a version that another program registered."""
    return "recipe" in tags or '"recipe":' in tags.get("details", "")
