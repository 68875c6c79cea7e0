"""NVML, read-only."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import pynvml

from archgen._base.errors import CannotTellError
from archgen._model.versions import Capability


class UnavailableError(CannotTellError):
    """NVML does not start: there is no driver, or a broken one, or this is an older Jetson."""


class Card(NamedTuple):
    name: str
    uuid: str
    capability: Capability | None
    pci_id: int
    persistent: bool | None


class Machine(NamedTuple):
    driver: str = ""
    cards: Sequence[Card] = ()  # physical GPUs
    closed: int = 0  # those that this process may not open


@contextmanager
def _handles() -> Iterator[list[Any]]:
    """None stands for a GPU that this process may not open, as under a scheduler's device limits."""
    try:
        pynvml.nvmlInit()
    except (pynvml.NVMLError, OSError) as error:
        raise UnavailableError(str(error)) from None
    try:
        yield list(map(_handle, range(pynvml.nvmlDeviceGetCount())))
    except pynvml.NVMLError as error:
        hint = "see what nvidia-smi says; name the GPUs with --gpu meanwhile"
        raise CannotTellError(
            f"NVML cannot reach every GPU: {error}", place="this machine", hint=hint
        ) from None
    finally:
        with suppress(pynvml.NVMLError):
            pynvml.nvmlShutdown()


def _handle(index: int) -> Any:
    try:
        return pynvml.nvmlDeviceGetHandleByIndex(index)
    except pynvml.NVMLError as error:
        if error.value == pynvml.NVML_ERROR_NO_PERMISSION:
            return None
        raise


def _ask(function: Callable[..., Any], *arguments: object) -> Any:
    """None where a platform lacks the call, or answers in bytes that are not text, as WSL has."""
    try:
        return function(*arguments)
    except (pynvml.NVMLError, UnicodeDecodeError):
        return None


def machine() -> Machine:
    with _handles() as handles:
        cards = [_card(handle) for handle in handles if handle is not None]
        return Machine(_ask(pynvml.nvmlSystemGetDriverVersion) or "", cards, len(handles) - len(cards))


def _card(handle: Any) -> Card:
    capability = _ask(pynvml.nvmlDeviceGetCudaComputeCapability, handle)
    pci = _ask(pynvml.nvmlDeviceGetPciInfo, handle)
    persistence = _ask(pynvml.nvmlDeviceGetPersistenceMode, handle)
    return Card(
        _ask(pynvml.nvmlDeviceGetName, handle) or "",
        _ask(pynvml.nvmlDeviceGetUUID, handle) or "",
        Capability(*capability) if capability and capability[0] else None,
        pci.pciDeviceId if pci else 0,
        None if persistence is None else bool(persistence),
    )


@contextmanager
def utilisation_meter() -> Iterator[Callable[[set[int]], int | None]]:
    """Gives a function from process ids to the use, in percent, of the busiest GPU that they are on."""

    def measure(pids: set[int]) -> int | None:
        def is_ours(handle: Any) -> bool:
            return any(
                each.pid in pids for each in _ask(pynvml.nvmlDeviceGetComputeRunningProcesses, handle) or ()
            )

        # In a container NVML reports the host's process ids, so none may match.
        rates = (
            _ask(pynvml.nvmlDeviceGetUtilizationRates, each)
            for each in list(filter(is_ours, handles)) or handles
        )
        return max((int(rate.gpu) for rate in rates if rate), default=None)

    with _handles() as every:
        handles = [handle for handle in every if handle is not None]
        yield measure
