"""Watch a command, and trace what it compiled. `prove` and `doctor` share this."""

from collections.abc import Sequence

from archgen._base.errors import ArchgenError
from archgen._cli.console import progress_bar
from archgen._gpu.watch import watch
from archgen._model.evidence import Run
from archgen._model.fleet import Gpu


def traced_run(command: Sequence[str], *, eager: bool = False, sample: bool = False) -> Run:
    run = watch(command, eager=eager, sample=sample)
    if not run.compiled_units:
        return run
    from archgen._binary.units.workers import Workers
    from archgen._diagnose.origins import with_origins

    gpus = _local_gpus() if any(unit.compiler == "driver" for unit in run.compiled_units) else ()
    with progress_bar("tracing") as progress:
        return with_origins(run, gpus, Workers(progress, processes=True))


def _local_gpus() -> Sequence[Gpu]:
    """With none, files are still named, and each unit says that it could not be judged."""
    from archgen._fleet.scan.merge import scan_local

    try:
        return scan_local().gpus
    except ArchgenError:
        return ()
