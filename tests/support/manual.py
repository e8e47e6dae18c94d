"""Read the manual's code blocks, and the public API that its reference is made from."""

import re
import runpy
from pathlib import Path

ROOT = Path(__file__).parents[2]
_generator = runpy.run_path(str(ROOT / "docs/make_reference.py"))

render_pages = _generator["render_pages"]
is_member = _generator["is_member"]
CHAPTERS = _generator["load_public_api"]()
PUBLIC_OBJECTS = {name: member for chapter in CHAPTERS.values() for name, member in chapter.items()}


def read_code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
