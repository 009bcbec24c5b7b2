"""A composed tree as one file in another folder, with its references as written."""

import contextlib
from pathlib import Path
from typing import Any

from wardian.pipeline.inputs.given_arrays import is_given
from wardian.pipeline.inputs.paths import respelt, route
from wardian.pipeline.inputs.text.reading import Numeral, Text, existing_file, matching_files
from wardian.pipeline.inputs.text.yaml_text import format_yaml
from wardian.pipeline.scenario.outline import SCENARIO
from wardian.pipeline.scenario.tree.editing import Place, leaves, value_at
from wardian.pipeline.scenario.tree.interpolation import resolved_at
from wardian.pipeline.scenario.validate.validation import Scenario


def portable_yaml(tree: dict[str, Any], scenario: Scenario, folder: Path) -> str:
    """`scenario` is what the tree validates to, which shows what text was taken for a file."""
    checked = scenario.as_tree()
    texts = {value for _, value in leaves(checked) if isinstance(value, str)}

    def portable(value: Any, place: Place) -> Any:
        if isinstance(value, dict):
            return {
                key: portable(item, (*place, key))
                for key, item in value.items()
                if item is not None or not is_removed_row(place, key)
            }
        if isinstance(value, list):
            return [portable(item, (*place, str(index))) for index, item in enumerate(value)]
        if isinstance(value, Numeral) and isinstance(value_at(checked, place), str):
            return str(value)
        return with_folder(value, place) if isinstance(value, Text) else value

    def way_to(path: Path) -> str:
        return route(path, folder).replace("${", r"\${")

    def is_removed_row(place: Place, key: str) -> bool:
        if place[:1] in (("vars",), ("study",)) or (outline := SCENARIO.at(place)).row is None:
            return False
        source = outline.patches and value_at(tree, (*place[:-1], outline.patches.source))
        return source is None

    def with_folder(text: Text, place: Place) -> str:
        name = resolved_at(tree, {place: text})[0][place]
        is_one_reference = text.startswith("${") and text.find("}") == len(text) - 1
        if is_one_reference or not isinstance(name, str) or name.startswith("~/"):
            return text
        if (relative := respelt(text, way_to)) != text or Path(name).is_absolute():
            return str(relative)
        is_override = place[0] == "study" and ("set" in place or "before" in place)
        is_unchecked = place[:2] == ("grid", "like") or is_override
        with contextlib.suppress(ValueError):
            name = matching_files(Text.from_folder(name, text.folder))[0]
            found = existing_file(name)
            # One of Cantera's own mechanisms is found from any folder.
            if (found in texts or is_unchecked) and (
                is_given(name) or (text.folder / name).exists()
            ):
                return Path(way_to(text.folder), text).as_posix()
        return text

    return format_yaml(portable(tree, ()))
