"""Measure how long the driver takes to start, before any code is loaded."""

from collections.abc import Sequence

from archgen._base.errors import CannotTellError
from archgen._catalog.cuda_errors import CudaError
from archgen._gpu import nvml
from archgen._gpu.driver import Device, probe_driver
from archgen._model.evidence import DoctorFinding, StartUp


class BrokenDriverError(CannotTellError):
    """There is a driver, and it does not start, for a reason that the catalogue knows."""

    def __init__(self, fact: str, known_error: CudaError) -> None:
        super().__init__(fact, hint=known_error.remedy)
        self.finding = DoctorFinding(
            kind=known_error.kind,
            title=known_error.cause,
            evidence=(fact.removesuffix(f". {known_error.cause}"),),  # the title already gives the cause
            remedy=known_error.remedy,
        )


def time_start_up() -> StartUp:
    """Time the driver in a fresh process. Raise CannotTellError if it cannot create a context."""
    probe = probe_driver(with_context=True)
    if not probe.context_seconds:
        if probe.known_error and probe.known_error.kind != "no-device":
            raise BrokenDriverError(probe.error, probe.known_error)
        hint = "run this on the machine that is slow, or give files or --trace"
        if probe.known_error:
            hint = f"{probe.known_error.remedy}; or {hint}"
        raise CannotTellError(f"no GPU can be used here ({probe.error})", hint=hint)
    return StartUp(
        init_seconds=probe.init_seconds,
        context_seconds=probe.context_seconds,
        gpus=len(probe.devices),
        persistent=_all_persistent(probe.devices),
    )


def _all_persistent(devices: Sequence[Device]) -> bool | None:
    """Whether these devices are all in persistence mode, or None if NVML says that of none of them."""
    try:
        cards = nvml.machine().cards
    except CannotTellError:
        return None
    uuids = {device.uuid for device in devices}
    modes = [card.persistent for card in cards if card.uuid in uuids and card.persistent is not None]
    return all(modes) if modes else None
