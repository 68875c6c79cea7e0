"""Look into JSON that may have any shape."""

from typing import Any


def value_at(value: Any, *path: str) -> Any:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def text_at(value: Any, *path: str) -> str:
    found = value_at(value, *path)
    return str(found).strip() if isinstance(found, str | int | float) else ""


def texts_at(value: Any, *path: str) -> dict[str, str]:
    found = value_at(value, *path)
    return {key: text_at(each) for key, each in found.items()} if isinstance(found, dict) else {}


def list_at(value: Any, *path: str) -> list[Any]:
    found = value_at(value, *path)
    return found if isinstance(found, list) else []
