"""Run a command with the stand-in as its nvcc."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache

from archgen._base.errors import ArchgenError, CannotTellError
from archgen._check.accepted import Accepted
from archgen._gpu.watch import signals_passed_to
from archgen._model.plan import BuildPlan
from archgen._steering.account import Account, draw_up
from archgen._steering.bypasses import SECONDS_BETWEEN_LOOKS, BypassWatcher
from archgen._steering.environment import build_environment
from archgen._steering.journal import read_journal
from archgen._steering.shadow import real_nvcc, settings_for, shadow_toolkit
from archgen._steering.stale_objects import cache_hits, stale_objects


def run_build(
    command: Sequence[str], plan: BuildPlan, *, widen: bool, only_this_nvcc: bool, waivers: Accepted
) -> Account:
    """Unless `only_this_nvcc`, a variable such as $NVCC that names another toolkit keeps that toolkit."""
    if sys.platform != "linux":
        raise CannotTellError("a build can be steered only on Linux", hint="use `archgen flags`")
    assert plan.toolkit.nvcc
    settings = settings_for(plan.toolkit.nvcc, plan.fleet, widen)

    @cache
    def shadow_of(nvcc: str | None) -> str:
        if nvcc is None or only_this_nvcc:
            return shadow_toolkit(settings)
        return shadow_toolkit(settings_for(real_nvcc(nvcc), plan.fleet, widen))

    with tempfile.TemporaryDirectory(prefix="archgen-", ignore_cleanup_errors=True) as folder:
        journal = os.path.abspath(folder)
        settings.write(journal)
        began = os.stat(journal).st_mtime  # by the clock that stamps files
        code = _watch(command, build_environment(os.environ, plan, shadow_of, journal), journal, plan)
        records = tuple(dict.fromkeys(read_journal(journal)))  # sccache rehearses a call twice
        if code == 0:
            records += tuple(cache_hits(journal, records, began, plan.fleet))
    stale = stale_objects(records, plan.fleet) if code == 0 else ()
    return draw_up(plan, code, records, stale, waivers)


def _watch(command: Sequence[str], environment: dict[str, str], journal: str, plan: BuildPlan) -> int:
    with ThreadPoolExecutor(1) as checker:
        lookout = BypassWatcher(journal, plan.fleet, checker.submit)
        try:
            # Open files stay open, so that an outer Make's job server reaches the command.
            child = subprocess.Popen(command, env=environment, close_fds=False)
        except OSError as error:
            hint = "give a program and its arguments; for a shell line, use: -- sh -c '...'"
            raise ArchgenError(f"cannot run it: {error.strerror}", place=command[0], hint=hint) from None
        with signals_passed_to(child) as pause:
            while child.poll() is None:
                lookout.look()
                pause(SECONDS_BETWEEN_LOOKS)
            lookout.look()
    return child.returncode
