"""Look into JSON that may have any shape. A value that is missing, or of another type, reads as empty."""

from typing import Any


def value_at(document: Any, *path: str) -> Any:
    """Return the value at the end of a path of keys, or None."""
    value = document
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def text_at(document: Any, *path: str) -> str:
    """Return the string or number at a path, as stripped text."""
    value = value_at(document, *path)
    return str(value).strip() if isinstance(value, str | int | float) else ""


def texts_at(document: Any, *path: str) -> dict[str, str]:
    """Return the object at a path, with each of its values as text."""
    mapping = value_at(document, *path)
    if not isinstance(mapping, dict):
        return {}
    return {key: text_at(value) for key, value in mapping.items()}


def list_at(document: Any, *path: str) -> list[Any]:
    value = value_at(document, *path)
    return value if isinstance(value, list) else []
