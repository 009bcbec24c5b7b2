"""Users' names where NetCDF and CF allow only letters, digits and underscores."""

import functools
import hashlib
import re

_LONGEST = 200


def stored_name(section: str, name: str) -> str:
    """Of an array in the group `restart` or `inputs`."""
    return identifier(f"{section}.{name}".replace(".", "__"))


@functools.lru_cache(maxsize=4096)
def identifier(name: str) -> str:
    """Any other character becomes its code point: `a/b` is `a_x2f_b`."""
    spelt = re.sub(r"[^A-Za-z0-9_]", lambda match: f"_x{ord(match[0]):x}_", name)
    if len(spelt) <= _LONGEST:
        return spelt
    return f"{spelt[:100]}_{hashlib.sha256(spelt.encode()).hexdigest()[:16]}_{spelt[-80:]}"
