"""A MkDocs hook. The README is the site's front page, and files that pages link to outside docs/ come along."""

import re
from pathlib import Path

from mkdocs.structure.files import File, InclusionLevel

ROOT = Path(__file__).parents[1]
LINKED = ("*.md", "LICENSE", "examples/*.py", "results/**/*.*")


def on_files(files, config):
    for path in (path for pattern in LINKED for path in ROOT.glob(pattern)):
        name = "index.md" if path.name == "README.md" else path.relative_to(ROOT).as_posix()
        files.append(File.generated(config, name, abs_src_path=str(path), inclusion=InclusionLevel.NOT_IN_NAV))
    return files


def on_page_markdown(markdown, **_):
    """In the site, docs/ and the repository's root are one folder."""
    return re.sub(r"\]\((docs|\.\.)/", "](", markdown).replace("](README.md", "](index.md")
