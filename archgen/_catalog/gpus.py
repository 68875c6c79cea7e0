"""From a name to a GPU model. A wrong answer is far worse than none."""

import re
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import NamedTuple

from archgen._base.errors import ArchgenError
from archgen._base.phrases import listed, shortened
from archgen._catalog.architectures import architectures, is_tegra
from archgen._catalog.instances import instance_type
from archgen._catalog.spelling import words_of
from archgen._catalog.tables import rows
from archgen._model.versions import Capability, capability_in, parse_capability

MAX_NAME_LENGTH = 200
_MOST_CANDIDATES = 8
_32_BIT_TEGRA = Capability(3, 2)

_IMPLIED_BRANDS = frozenset({"tesla", "geforce"})
_LOOSE_BRANDS = _IMPLIED_BRANDS | {"quadro", "grid", "dgx", "hgx"}  # people add these where NVIDIA does not
_SERIES = _LOOSE_BRANDS | {"rtx", "gtx", "gt", "gts", "pro", "jetson", "tegra", "drive", "agx", "cmp", "nvs"}
_QUALIFIERS = frozenset({"ti", "super", "boost", "black", "se", "le", "v2", "nx", "a", "d", "v", "x", "z"})


class Model(NamedTuple):
    name: str
    capability: Capability
    nvml_misreports: bool = False
    cpu: str | None = None  # where every host that has it has the same kind


def identify(name: str) -> Model:
    """The model behind a GPU name, a capability or a cloud instance type; or why there is none."""
    if model := find(name):
        return model
    if len(name) > MAX_NAME_LENGTH:
        raise ArchgenError(f"a GPU name is longer than the limit of {MAX_NAME_LENGTH} characters")
    candidates = _candidates(name)
    raise _ambiguous(name, candidates) if candidates else _unknown(name)


@lru_cache(maxsize=4096)
def find(name: str) -> Model | None:
    if len(name) > MAX_NAME_LENGTH:
        return None
    if capability := capability_in(name):
        return Model(str(capability), capability)
    candidates = _candidates(name)
    if len({model.capability for model in candidates}) == 1 and not _is_vague(name):
        cpus = {model.cpu for model in candidates}
        return candidates[0]._replace(
            name=_shared_name(name, candidates), cpu=None if cpus - {candidates[0].cpu} else cpus.pop()
        )
    return None


@lru_cache(maxsize=4096)
def second_meaning(name: str) -> Model | None:
    """The other card that a whole name stands for when people drop GTX or RTX: `Quadro 6000`, `TITAN X`."""
    if not ("titan" in name.lower() or "quadro" in name.lower()) or not (model := find(name)):
        return None
    words = words_of(name)
    longer = (each for each in _having(words) if words_of(each.name) - words <= {"geforce", "gtx", "rtx"})
    return next((each for each in longer if each.capability != model.capability), None)


def host_cpu(model: Model | None, capability: Capability) -> str | None:
    """The CPU that comes with a GPU: a superchip's, an instance type's or a Tegra's."""
    if model and model.cpu:
        return model.cpu
    return "aarch64" if is_tegra(capability) and capability != _32_BIT_TEGRA else None


def could_be_a_gpu(name: str) -> bool:
    """Even if it does not say which."""
    return len(name) <= MAX_NAME_LENGTH and bool(_candidates(name))


@lru_cache(maxsize=4096)
def model_of_instance_type(name: str) -> Model | None:
    instance = instance_type(name)
    return _models_named(instance.model)[0]._replace(cpu=instance.cpu) if instance else None


@lru_cache(maxsize=4096)
def model_of_pci_id(device_id: str) -> Model | None:
    name = _pci_ids().get(device_id.lower())
    return (_models_named(name) or _by_chip(name))[0] if name else None


@cache
def _table() -> list[tuple[str, list[str]]]:
    return [(row[0].lower(), row) for row in rows("gpus")]


@cache
def _pci_ids() -> dict[str, str]:
    return {device_id: name for name, ids in rows("pci") for device_id in ids.split()}


def _generations() -> set[str]:
    return {each.name.lower() for each in architectures().values()}


def _model(row: list[str]) -> Model:
    cpu = next((cpu for name, cpu in rows("cpus") if name == row[0]), None)
    return Model(row[0], parse_capability(row[1]), "nvml-misreports" in row[2:], cpu)


def _models_named(name: str) -> list[Model]:
    return [_model(row) for _, row in _table() if row[0] == name]


def _candidates(name: str) -> list[Model]:
    if name.endswith("..."):  # cut short by nvidia-smi's table, so it may go on as any longer name
        return _by_name(_whole_words(name), prefer_exact=False)
    found = _by_lspci_form(name) or _by_name(name) or _by_chip(name)
    return found or list(filter(None, [model_of_instance_type(name)]))


def _whole_words(cut_name: str) -> str:
    return re.sub(r"[A-Za-z0-9]*\.\.\.$", "", cut_name) if "..." in cut_name else cut_name


def _by_name(name: str, *, prefer_exact: bool = True) -> list[Model]:
    if " / " in name:  # one device id, sold under several names
        each_found = [_by_name(part) for part in name.split(" / ")]
        return [model for found in each_found for model in found] if all(each_found) else []
    words = words_of(name)
    generations = _generations() & words
    within = [each for each in architectures().values() if each.name.lower() in generations]
    words -= generations
    if not words:
        return [Model(each.examples if within[1:] else each.name, each.capability) for each in within]
    allowed = {each.capability for each in within}
    for attempt, other_brands in _readings(name, words):
        found = [model for model in _having(attempt) if not model.name.startswith(other_brands)]
        found = [model for model in found if not allowed or model.capability in allowed]
        exact = [model for model in found if words_of(model.name) - attempt <= _IMPLIED_BRANDS | generations]
        if found:
            return exact if exact and prefer_exact else found
    return []


def _readings(name: str, words: frozenset[str]) -> Iterator[tuple[frozenset[str], tuple[str, ...]]]:
    """Ways to take a name's words, best first, each with the brands that it cannot then mean."""
    if any(word in name.lower() for word in ("mobile", "laptop", "notebook")):
        # Before Pascal, a laptop part is another chip: the GTX 960M is not a GTX 960.
        yield frozenset(f"{word}m" if word[-1].isdigit() else word for word in words), ()
    yield words, ()
    loose = _LOOSE_BRANDS | {"gtx"} if "titan" in words else _LOOSE_BRANDS
    yield words - loose, ("GeForce", "Jetson", "DRIVE", "Tegra")


def _having(words: frozenset[str]) -> list[Model]:
    """The models whose names have all of these words."""
    longest = max(words, key=len, default=None)
    likely = (row for lowered, row in _table() if longest and longest in lowered)
    return [_model(row) for row in likely if words <= words_of(row[0])]


def _is_vague(name: str) -> bool:
    """`RTX PRO` fits one capability today, and names none."""
    words = words_of(_whole_words(name)) - _generations()
    return bool(words) and (words <= _SERIES | _QUALIFIERS or words == {"display"})


def _by_lspci_form(name: str) -> list[Model]:
    """`GA107GL [A2 / A16]`: the chip decides, and the bracket gives the name where it agrees."""
    match = "[" in name and re.fullmatch(r"(?i)(?:nvidia(?: corporation)? )?(\w+) \[(.*)\]", name.strip())
    if not match:
        return []
    chip, named = _by_chip(match[1]), _by_name(match[2])
    return [model for model in named if not chip or model.capability == chip[0].capability] or chip


def _by_chip(name: str) -> list[Model]:
    code = name.strip().upper()
    chips = {row[0]: row for row in rows("chips")}
    row = chips.get(code) or chips.get(re.sub(r"(?<=\d{3})[A-Z]{1,4}$", "", code))
    return [_model(row)] if row else []


def _shared_name(name: str, models: list[Model]) -> str:
    """`Orin` for all of the Orin modules, rather than whichever comes first."""
    # `RTX PRO 6000` is that model itself, and not its variant the 6000D.
    if own := [model for model in models if words_of(model.name) - _generations() == words_of(name)]:
        return own[0].name
    shared = [word for word in models[0].name.split() if all(word in model.name.split() for model in models)]
    return " ".join(shared) or models[0].name


def _way_out(name: str) -> str:
    row = f"{{name: {shortened(name)}, capability: X.Y}}"
    return f"give its capability (`--gpu X.Y`, or `{row}` in a fleet file), or map it under `aliases`"


def _ambiguous(name: str, candidates: list[Model]) -> ArchgenError:
    if len(candidates) > _MOST_CANDIDATES:
        candidates = list({model.capability: model for model in reversed(candidates)}.values())
    ordered = sorted(candidates, key=lambda model: model.capability)
    options = listed((f"{model.name} ({model.capability})" for model in ordered), _MOST_CANDIDATES)
    one_name = len({model.name for model in candidates}) == 1
    first_step = "that name was used for several chips: " if one_name else "name the model, "
    return ArchgenError(f"'{name}' is ambiguous: it could be {options}", hint=first_step + _way_out(name))


def _unknown(name: str) -> ArchgenError:
    import difflib

    def key(text: str) -> str:
        return " ".join(
            word
            for word in re.findall(r"[a-z0-9]+", text.lower())
            if word not in ("nvidia", *_IMPLIED_BRANDS)
        )

    known = [row[0] for _, row in _table()] + [row[2] for row in rows("instances")]
    by_key = {key(each): each for each in known}
    near = [by_key[each] for each in difflib.get_close_matches(key(name), by_key, n=3)]
    suggestion = f"did you mean {' or '.join(near)}? If not, " if near else ""
    if re.fullmatch(r"(?i)(sm_|compute_)?\d+\.?\d[af]", name.strip()):
        suggestion = "that is a compiler target: drop the suffix and set the policy `features`; or "
    return ArchgenError(f"unknown GPU '{shortened(name)}'", hint=suggestion + _way_out(name))
