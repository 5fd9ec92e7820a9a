"""Gives the site the repository's layout, so that a link which works in the one also works in the other."""

import os
import re
from pathlib import Path

from mkdocs.structure.files import File, Files, InclusionLevel

ROOT = Path(__file__).resolve().parents[1]
LINK = re.compile(r"(?<=\]\()(?!https?:)[^)#\s]+")
LANGUAGES = {".py": "python", ".yml": "yaml", ".sh": "bash"}


def on_config(config):
    (reference,) = (entry["Reference"] for entry in config.nav if "Reference" in entry)
    for section in (ROOT / "docs/reference/README.md").read_text().split("\n## ")[1:]:
        pages = re.findall(r"^\| \[(.+?)\]\((.+?)\)", section, re.MULTILINE)
        reference.append({section.partition("\n")[0]: [{title: f"docs/reference/{page}"} for title, page in pages]})


def on_files(files, config):
    pages = [ROOT / "README.md", ROOT / "CHANGELOG.md", *ROOT.glob("docs/**/*.md")]
    site = [file for file in files if file.src_dir != config.docs_dir]  # The theme's.
    for path in [*pages, *ROOT.glob("docs/**/*.svg")]:
        site.append(File(str(path.relative_to(ROOT)), str(ROOT), config.site_dir, config.use_directory_urls))

    linked = {(page.parent / link).resolve() for page in pages for link in LINK.findall(page.read_text())}
    sources = {path for path in linked if is_source(path)}
    sources |= {path for folder in sources if folder.is_dir() for path in folder.rglob("*") if is_source(path)}
    for path in sorted(sources):
        name = f"{path.relative_to(ROOT)}.md"
        site.append(File.generated(config, name, content=page_of(path), inclusion=InclusionLevel.NOT_IN_NAV))
    return Files(site)


def on_page_markdown(markdown, page, **_):
    if page.file.generated_by:
        return markdown
    folder = (ROOT / page.file.src_uri).parent
    return LINK.sub(
        lambda link: f"{os.path.normpath(link[0])}.md" if is_source(folder / link[0]) else link[0], markdown
    )


def is_source(path):
    """A file or folder that is no part of the manual, such as an example. The site gets a page that shows it."""
    return path.exists() and path.suffix not in (".md", ".svg") and "__pycache__" not in path.parts


def page_of(path):
    if path.is_dir():
        entries = sorted(filter(is_source, path.iterdir()))
        body = "".join(f"- [{entry.name}]({path.name}/{entry.name}.md)\n" for entry in entries)
    else:
        body = f"````{LANGUAGES.get(path.suffix, 'text')}\n{path.read_text(errors='replace')}\n````\n"
    return f"# {path.relative_to(ROOT)}\n\n{body}"
