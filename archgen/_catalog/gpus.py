"""Find the GPU model that a name means. A wrong answer is far worse than none."""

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
    nvml_misreports: bool = False  # NVML has been seen to give this model a wrong capability
    cpu: str | None = None  # set if every host with this GPU has the same kind of CPU


def identify(name: str) -> Model:
    """Like `find`, but raise an error that says why if the name is unknown or ambiguous."""
    if model := find(name):
        return model
    if len(name) > MAX_NAME_LENGTH:
        raise ArchgenError(f"a GPU name is longer than the limit of {MAX_NAME_LENGTH} characters")
    candidates = _candidates(name)
    if candidates:
        raise _ambiguous_error(name, candidates)
    raise _unknown_error(name)


@lru_cache(maxsize=4096)
def find(name: str) -> Model | None:
    """The model that a GPU name, a capability or a cloud instance type means, or None if that is unclear."""
    if len(name) > MAX_NAME_LENGTH:
        return None
    if capability := capability_in(name):
        return Model(name=str(capability), capability=capability)
    candidates = _candidates(name)
    capabilities = {model.capability for model in candidates}
    if len(capabilities) != 1 or _is_vague(name):
        return None
    cpus = {model.cpu for model in candidates}
    shared_cpu = cpus.pop() if len(cpus) == 1 else None
    return candidates[0]._replace(name=_shared_name(name, candidates), cpu=shared_cpu)


@lru_cache(maxsize=4096)
def second_meaning(name: str) -> Model | None:
    """The other model that a full name means when people drop GTX or RTX: `Quadro 6000`, `TITAN X`."""
    if "titan" not in name.lower() and "quadro" not in name.lower():
        return None
    model = find(name)
    if model is None:
        return None
    words = words_of(name)
    for other in _models_with_words(words):
        extra_words = words_of(other.name) - words
        if extra_words <= {"geforce", "gtx", "rtx"} and other.capability != model.capability:
            return other
    return None


def host_cpu(model: Model | None, capability: Capability) -> str | None:
    """The CPU that comes with a GPU: a superchip's, an instance type's or a Tegra's."""
    if model and model.cpu:
        return model.cpu
    return "aarch64" if is_tegra(capability) and capability != _32_BIT_TEGRA else None


def could_be_a_gpu(name: str) -> bool:
    """Whether the name fits at least one model, even if it does not say which."""
    return len(name) <= MAX_NAME_LENGTH and bool(_candidates(name))


@lru_cache(maxsize=4096)
def model_of_instance_type(name: str) -> Model | None:
    instance = instance_type(name)
    return _models_named(instance.model)[0]._replace(cpu=instance.cpu) if instance else None


@lru_cache(maxsize=4096)
def model_of_pci_id(device_id: str) -> Model | None:
    name = _pci_ids().get(device_id.lower())
    if not name:
        return None
    models = _models_named(name) or _by_chip(name)
    return models[0]


@cache
def _table() -> list[tuple[str, list[str]]]:
    """Each row of gpus.tsv, after its name in lower case."""
    return [(row[0].lower(), row) for row in rows("gpus")]


@cache
def _pci_ids() -> dict[str, str]:
    return {device_id: name for name, ids in rows("pci") for device_id in ids.split()}


def _generations() -> set[str]:
    """The names of the architectures in lower case, such as `ampere`."""
    return {architecture.name.lower() for architecture in architectures().values()}


def _model(row: list[str]) -> Model:
    name, capability, *notes = row
    return Model(
        name=name,
        capability=parse_capability(capability),
        nvml_misreports="nvml-misreports" in notes,
        cpu=next((cpu for model_name, cpu in rows("cpus") if model_name == name), None),
    )


def _models_named(name: str) -> list[Model]:
    return [_model(row) for _, row in _table() if row[0] == name]


def _candidates(name: str) -> list[Model]:
    """Every model that the name could mean."""
    if name.endswith("..."):  # nvidia-smi's table cut it short, so it may be the start of any longer name
        return _by_name(_without_cut_word(name), prefer_exact=False)
    if models := _by_lspci_form(name) or _by_name(name) or _by_chip(name):
        return models
    model = model_of_instance_type(name)
    return [model] if model else []


def _without_cut_word(name: str) -> str:
    """`NVIDIA A100-` from `NVIDIA A100-SXM...`."""
    return re.sub(r"[A-Za-z0-9]*\.\.\.$", "", name) if "..." in name else name


def _by_name(name: str, *, prefer_exact: bool = True) -> list[Model]:
    """The models that have the name's words. An exact match has no other words, but for implied ones."""
    if " / " in name:  # one device id, sold under several names
        models_by_part = [_by_name(part) for part in name.split(" / ")]
        if not all(models_by_part):
            return []
        return [model for models in models_by_part for model in models]

    words = words_of(name)
    generations = _generations() & words
    words -= generations
    if not words:
        return _by_generation(generations)

    capabilities = {model.capability for model in _by_generation(generations)}
    implied_words = _IMPLIED_BRANDS | generations
    for reading, excluded_brands in _readings(name, words):
        models = [
            model for model in _models_with_words(reading) if not model.name.startswith(excluded_brands)
        ]
        if capabilities:
            models = [model for model in models if model.capability in capabilities]
        if models:
            exact = [model for model in models if words_of(model.name) - reading <= implied_words]
            return exact if exact and prefer_exact else models
    return []


def _by_generation(generations: set[str]) -> list[Model]:
    """A model for each capability of these generations. If there are several, examples tell them apart."""
    matches = [known for known in architectures().values() if known.name.lower() in generations]
    if len(matches) == 1:
        return [Model(name=matches[0].name, capability=matches[0].capability)]
    return [Model(name=match.examples, capability=match.capability) for match in matches]


def _readings(name: str, words: frozenset[str]) -> Iterator[tuple[frozenset[str], tuple[str, ...]]]:
    """Yield the ways to read a name's words, best first, each with the brands that it rules out."""
    if any(word in name.lower() for word in ("mobile", "laptop", "notebook")):
        # Before Pascal, a laptop part is another chip: the GTX 960M is not a GTX 960.
        yield frozenset(f"{word}m" if word[-1].isdigit() else word for word in words), ()
    yield words, ()
    loose_brands = _LOOSE_BRANDS | {"gtx"} if "titan" in words else _LOOSE_BRANDS
    yield words - loose_brands, ("GeForce", "Jetson", "DRIVE", "Tegra")


def _models_with_words(words: frozenset[str]) -> list[Model]:
    """The models whose names have all of these words."""
    if not words:
        return []
    # The substring test is quick, and spares most rows the slow `words_of`.
    longest = max(words, key=len)
    return [_model(row) for lowered, row in _table() if longest in lowered and words <= words_of(row[0])]


def _is_vague(name: str) -> bool:
    """Whether the name gives only a series. `RTX PRO` fits one capability today, but names no model."""
    words = words_of(_without_cut_word(name)) - _generations()
    return bool(words) and (words <= _SERIES | _QUALIFIERS or words == {"display"})


def _by_lspci_form(name: str) -> list[Model]:
    """Read `GA107GL [A2 / A16]`. The chip decides, and the brackets give the name if they agree with it."""
    if "[" not in name:
        return []
    match = re.fullmatch(r"(?i)(?:nvidia(?: corporation)? )?(\w+) \[(.*)\]", name.strip())
    if not match:
        return []
    by_chip = _by_chip(match[1])
    by_name = _by_name(match[2])
    if not by_chip:
        return by_name
    agreeing = [model for model in by_name if model.capability == by_chip[0].capability]
    return agreeing or by_chip


def _by_chip(name: str) -> list[Model]:
    """The chip that a code such as `AD102` or `AD102GL` names, as a list of one model or none."""
    code = name.strip().upper()
    chips = {row[0]: row for row in rows("chips")}
    row = chips.get(code) or chips.get(re.sub(r"(?<=\d{3})[A-Z]{1,4}$", "", code))
    return [_model(row)] if row else []


def _shared_name(name: str, models: list[Model]) -> str:
    """One name for these models: `Orin` for all of the Orin modules, rather than whichever comes first."""
    # `RTX PRO 6000` is that model itself, and not its variant the 6000D.
    for model in models:
        if words_of(model.name) - _generations() == words_of(name):
            return model.name
    shared_words = models[0].name.split()
    for model in models[1:]:
        shared_words = [word for word in shared_words if word in model.name.split()]
    return " ".join(shared_words) or models[0].name


def _capability_hint(name: str) -> str:
    row = f"{{name: {shortened(name)}, capability: X.Y}}"
    return f"give its capability (`--gpu X.Y`, or `{row}` in a fleet file), or map it under `aliases`"


def _ambiguous_error(name: str, candidates: list[Model]) -> ArchgenError:
    if len(candidates) > _MOST_CANDIDATES:
        first_of_capability = {model.capability: model for model in reversed(candidates)}
        candidates = list(first_of_capability.values())
    ordered = sorted(candidates, key=lambda model: model.capability)
    options = listed((f"{model.name} ({model.capability})" for model in ordered), _MOST_CANDIDATES)
    have_one_name = len({model.name for model in candidates}) == 1
    first_step = "that name was used for several chips: " if have_one_name else "name the model, "
    hint = first_step + _capability_hint(name)
    return ArchgenError(f"'{name}' is ambiguous: it could be {options}", hint=hint)


def _unknown_error(name: str) -> ArchgenError:
    if re.fullmatch(r"(?i)(sm_|compute_)?\d+\.?\d[af]", name.strip()):
        suggestion = "that is a compiler target: drop the suffix and set the policy `features`; or "
    else:
        suggestion = suggest_names(name)
    return ArchgenError(f"unknown GPU '{shortened(name)}'", hint=suggestion + _capability_hint(name))


def suggest_names(name: str) -> str:
    """The start of a hint that offers known names spelled nearly as this one is, or "" if there are none."""
    if len(name) > MAX_NAME_LENGTH or _candidates(name):
        return ""  # an ambiguous name is spelled rightly
    similar = _similar_names(name)
    return f"did you mean {' or '.join(similar)}? If not, " if similar else ""


def _similar_names(name: str) -> list[str]:
    """Up to three model names or instance types that are spelled nearly as this name is."""
    import difflib

    def without_brand(text: str) -> str:
        words = re.findall(r"[a-z0-9]+", text.lower())
        return " ".join(word for word in words if word not in ("nvidia", *_IMPLIED_BRANDS))

    model_names = [row[0] for row in rows("gpus")]
    instance_types = [example for _, _, example, *_ in rows("instances")]
    full_names = {without_brand(known): known for known in model_names + instance_types}
    return [full_names[close] for close in difflib.get_close_matches(without_brand(name), full_names, n=3)]
