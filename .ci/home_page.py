"""MkDocs hooks that add the README and the changelog, though they lie outside `docs/`."""

from pathlib import Path

from mkdocs.structure.files import File


def on_files(files, config):
    for source, page in ("README.md", "index.md"), ("CHANGELOG.md", "changelog.md"):
        text = (Path(config.config_file_path).parent / source).read_text("utf-8")
        text = text.replace("](docs/", "](").replace("](CHANGELOG.md", "](changelog.md")
        files.append(File.generated(config, page, content=text))
    return files


def on_page_markdown(markdown, **_):
    return markdown.replace("](../README.md", "](index.md")
