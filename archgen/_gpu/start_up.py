"""How long the driver takes before any code is loaded."""

from contextlib import suppress

from archgen._base.errors import CannotTellError
from archgen._catalog.cuda_errors import CudaError
from archgen._gpu import nvml
from archgen._gpu.driver import probe_driver
from archgen._model.evidence import Finding, StartUp


class BrokenDriverError(CannotTellError):
    """There is a driver, and it does not start, for a reason that the catalogue knows."""

    def __init__(self, fact: str, known: CudaError) -> None:
        super().__init__(fact, hint=known.remedy)
        self.finding = Finding(
            known.kind, known.cause, (fact.removesuffix(f". {known.cause}"),), known.remedy
        )


def time_start_up() -> StartUp:
    probe = probe_driver(with_context=True)
    if not probe.context_seconds:
        hint = "run this where the slowness is, or give files or --trace"
        if probe.known_error and probe.known_error.kind != "no-device":
            raise BrokenDriverError(probe.error, probe.known_error)
        hint = f"{probe.known_error.remedy}; or {hint}" if probe.known_error else hint
        raise CannotTellError(f"no GPU can be used here ({probe.error})", hint=hint)
    modes = set()
    with suppress(CannotTellError):
        visible = {device.uuid for device in probe.devices}
        modes = {card.persistent for card in nvml.machine().cards if card.uuid in visible} - {None}
    return StartUp(
        probe.init_seconds, probe.context_seconds, len(probe.devices), all(modes) if modes else None
    )
