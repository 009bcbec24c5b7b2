"""MkDocs hooks that make the README the site's home page, though it lies outside `docs/`."""

from pathlib import Path

from mkdocs.structure.files import File


def on_files(files, config):
    readme = (Path(config.config_file_path).parent / "README.md").read_text("utf-8")
    files.append(File.generated(config, "index.md", content=readme.replace("](docs/", "](")))
    return files


def on_page_markdown(markdown, **_):
    return markdown.replace("](../README.md", "](index.md")
