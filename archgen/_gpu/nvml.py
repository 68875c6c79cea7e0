"""Read this machine's GPUs, and how busy they are, from NVML. Nothing here changes a setting."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import pynvml

from archgen._base.errors import CannotTellError
from archgen._model.versions import Capability

# Takes process ids. Returns the use, in percent, of the busiest GPU that they run on, or None if not known.
UtilisationMeter = Callable[[set[int]], int | None]


class UnavailableError(CannotTellError):
    """NVML does not start: there is no driver, or a broken one, or this is an older Jetson."""


class Card(NamedTuple):
    """A physical GPU. A field that NVML does not report is None, empty or 0."""

    name: str
    uuid: str
    capability: Capability | None
    pci_id: int
    persistent: bool | None  # whether persistence mode is on


class Machine(NamedTuple):
    """What NVML reports of this machine."""

    driver: str = ""  # the driver's version
    cards: Sequence[Card] = ()
    closed: int = 0  # how many more GPUs there are that this process may not open


@contextmanager
def _handles() -> Iterator[list[Any]]:
    """Start NVML, and yield a handle for each GPU.

    The handle is None for a GPU that this process may not open, as under a scheduler's device limits.
    """
    try:
        pynvml.nvmlInit()
    except (pynvml.NVMLError, OSError) as error:
        raise UnavailableError(str(error)) from None
    try:
        yield [_handle(index) for index in range(pynvml.nvmlDeviceGetCount())]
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
    """Call NVML. Return None if the platform lacks the call, or gives bytes that are not text, as WSL has."""
    try:
        return function(*arguments)
    except (pynvml.NVMLError, UnicodeDecodeError):
        return None


def machine() -> Machine:
    """Return the driver's version and the physical GPUs. Raise UnavailableError if NVML does not start."""
    with _handles() as handles:
        cards = [_card(handle) for handle in handles if handle is not None]
        driver = _ask(pynvml.nvmlSystemGetDriverVersion) or ""
        return Machine(driver=driver, cards=cards, closed=len(handles) - len(cards))


def _card(handle: Any) -> Card:
    capability = _ask(pynvml.nvmlDeviceGetCudaComputeCapability, handle)
    pci = _ask(pynvml.nvmlDeviceGetPciInfo, handle)
    persistence = _ask(pynvml.nvmlDeviceGetPersistenceMode, handle)
    return Card(
        name=_ask(pynvml.nvmlDeviceGetName, handle) or "",
        uuid=_ask(pynvml.nvmlDeviceGetUUID, handle) or "",
        capability=Capability(*capability) if capability and capability[0] else None,
        pci_id=pci.pciDeviceId if pci else 0,
        persistent=None if persistence is None else bool(persistence),
    )


@contextmanager
def utilisation_meter() -> Iterator[UtilisationMeter]:
    """Keep NVML open, and yield a function that measures how busy some processes keep their GPUs."""
    with _handles() as handles:
        open_handles = [handle for handle in handles if handle is not None]
        yield lambda pids: _highest_utilisation(open_handles, pids)


def _highest_utilisation(handles: list[Any], pids: set[int]) -> int | None:
    handles_in_use = [handle for handle in handles if _runs_any_of(handle, pids)]
    percents = []
    # In a container NVML reports the host's process ids, so none may match. Then every GPU is measured.
    for handle in handles_in_use or handles:
        if rates := _ask(pynvml.nvmlDeviceGetUtilizationRates, handle):
            percents.append(int(rates.gpu))
    return max(percents, default=None)


def _runs_any_of(handle: Any, pids: set[int]) -> bool:
    processes = _ask(pynvml.nvmlDeviceGetComputeRunningProcesses, handle) or ()
    return any(process.pid in pids for process in processes)
