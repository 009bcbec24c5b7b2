"""The attributes that say what wrote a file, and when."""

from datetime import UTC, datetime
from typing import Any

from wardian import __version__

FORMAT_VERSION = 3


def provenance(title: str, action: str, earlier: str = "") -> dict[str, Any]:
    now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    return {
        "Conventions": "CF-1.11",
        "title": title,
        "history": f"{earlier}\n{now} {action} by wardian {__version__}".lstrip(),
        "wardian_version": __version__,
        "format_version": FORMAT_VERSION,
    }
