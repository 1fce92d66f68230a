"""Adds the repository's files outside docs/ to the site, so that the same Markdown works on GitHub and in the site.

README.md and CHANGELOG.md become pages. Any other file or folder that a page links to gets a page under `repository/`,
which shows the file's text or lists the folder.
"""

from __future__ import annotations

import posixpath
import re
import subprocess
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page

_ROOT = Path(__file__).resolve().parent.parent
_TOP_PAGES = {"README.md": "index.md", "CHANGELOG.md": "changelog.md"}
_LINK_PATH = re.compile(r"(?<=\]\()[\w./-]+(?=[#)])")
_MAX_SHOWN_BYTES = 100_000


def on_files(files: Files, config: MkDocsConfig) -> Files:
    """Adds the top-level pages, and a page for each file or folder outside docs/ that is linked to."""
    for path, uri in _TOP_PAGES.items():
        files.append(File.generated(config, uri, abs_src_path=str(_ROOT / path)))
    linked = {
        target
        for file in files.documentation_pages()
        for link in _LINK_PATH.findall(file.content_string)
        if (target := _target_of(link, file))
    }
    linked |= {member for path in linked for member in _files_in(path)}
    for path in sorted(linked):
        if _uri_of(path).startswith("repository/"):
            files.append(File.generated(config, _uri_of(path), content=_page_for(path)))
    return files


def on_page_markdown(markdown: str, page: Page, **_: object) -> str:
    """Points each link at its target's location in the site. MkDocs reports a link whose target does not exist."""

    def relocate(link: re.Match[str]) -> str:
        target = _target_of(link[0], page.file)
        return _relative(_uri_of(target), page.file.src_uri) if target else link[0]

    return markdown if page.file.src_uri.startswith("repository/") else _LINK_PATH.sub(relocate, markdown)


def _target_of(link: str, source: File) -> str | None:
    """Returns the repository path that a link in a page leads to, or None if nothing is there."""
    target = (Path(source.abs_src_path).parent / link).resolve()
    return target.relative_to(_ROOT).as_posix() if target.exists() and target.is_relative_to(_ROOT) else None


def _uri_of(path: str) -> str:
    """Returns the name in the site of a repository path."""
    if path.startswith("docs/"):
        return path.removeprefix("docs/")
    return _TOP_PAGES.get(path, f"repository/{path}.md")


def _relative(uri: str, source_uri: str) -> str:
    return posixpath.relpath(uri, posixpath.dirname(source_uri) or ".")


def _files_in(path: str) -> list[str]:
    """Returns the files that git tracks at or under a path."""
    return subprocess.check_output(["git", "ls-files", "--", path], cwd=_ROOT, text=True).splitlines()


def _page_for(path: str) -> str:
    """Returns the Markdown that lists a folder or shows a file."""
    source = _ROOT / path
    if source.is_dir():
        links = (f"- [`{name}`]({_relative(_uri_of(name), _uri_of(path))})" for name in _files_in(path))
        body = "This folder of the repository has these files:\n\n" + "\n".join(links)
    elif len(data := source.read_bytes()) > _MAX_SHOWN_BYTES or b"\0" in data:
        body = f"This file has {len(data):,} bytes of data. Open it in a clone of the repository."
    else:
        body = f"``````{source.suffix.removeprefix('.')}\n{data.decode()}\n``````"
    return f"---\nsearch: {{exclude: true}}\n---\n\n# {path}\n\n{body}\n"
