"""A block of text may start with a tab after its indent. YAML allows that, and libyaml does not.

So that line is wrapped in a mark before libyaml sees it, and unwrapped in the event.
"""

import re
from collections.abc import Iterator
from typing import Any

import yaml

_MARK = "\U0010fffd"
_FIRST_LINE = re.compile(
    r"([-:] +(?:[&!]\S{0,99} +){0,2}[|>][-+]?(?:[ \t]+(?:#.{0,999})?)?\n(?: *\n)* +)\t(.*)"
)
# A line that starts with a tab is not folded into the next one.
_FOLDED_BREAK = re.compile(r"\A(?: |(?=\n+[^\n \t]))")


def is_tab_in_block(error: yaml.MarkedYAMLError, text: str) -> bool:
    return (
        "block scalar" in str(error.context) and "tab" in str(error.problem) and _MARK not in text
    )


def events_with_tabs(text: str) -> Iterator[Any]:
    for event in yaml.parse(_FIRST_LINE.sub(rf"\1{_MARK}\2{_MARK}", text), yaml.CSafeLoader):
        if isinstance(event, yaml.ScalarEvent) and _MARK in event.value:
            if event.style not in ("|", ">"):
                mark: Any = event.start_mark
                raise yaml.MarkedYAMLError(problem="found a tab", problem_mark=mark)
            before, line, after, *more = event.value.split(_MARK)
            if event.style == ">":
                after = _FOLDED_BREAK.sub("\n", after, count=1)
            later = (f"\t{part}" if index % 2 == 0 else part for index, part in enumerate(more))
            event.value = f"{before}\t{line}{after}{''.join(later)}"
        yield event
