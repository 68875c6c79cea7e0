"""Read a TOML file that another tool defines, exactly as it is written."""

import sys
from typing import Any

from archgen._base.errors import ArchgenError
from archgen._base.text import read_verbatim

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

_MAX_MIB = 64
Table = dict[str, Any]


def read_toml(path: str) -> Table:
    try:
        return tomllib.loads(read_verbatim(path, _MAX_MIB))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise ArchgenError(f"not valid TOML ({error})", place=path, hint="is it the right file?") from None
