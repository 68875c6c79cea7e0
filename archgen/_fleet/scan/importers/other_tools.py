"""Output that does not say which GPUs there are, or that archgen does not read: say what to run instead."""

import re
from collections.abc import Iterator

from archgen._base.errors import ArchgenError
from archgen._fleet.scan.importers.ledger import Ledger
from archgen._fleet.scan.records import Reading

_ASK_THE_HOSTS = "run `archgen scan --hosts 'node[01-64]'`, or scan what `pdsh -w NODES nvidia-smi -L` prints"
_SINFO = "run `sinfo -o '%N %G' | archgen scan -`"
_TOOLS = (  # its first lines, what is wrong, what to run
    (r"^(?!.*(?:GRES|GPU))(?=.*\bNODELIST\b).*\bPARTITION\b", "this Slurm listing names no GPUs", _SINFO),
    (
        r"^NAME +STATUS +ROLES +AGE +VERSION(?: .*CONTAINER-RUNTIME)? *$",
        "this kubectl listing names no GPUs",
        "run `kubectl get nodes -o json | archgen scan -`",
    ),
    (
        r"^[ \t]+(?:np|pcpus|ntype|resources_available\.\w+) = |^vnode +state ",
        "PBS's nodes are not read",
        _ASK_THE_HOSTS,
    ),
    (r"^HOST_NAME +(?:STATUS|type|status|GPU_ID|ID|gpu_id)\b", "LSF's hosts are not read", _ASK_THE_HOSTS),
    (r"^HOSTNAME +ARCH +NCPU ", "Grid Engine's hosts are not read", _ASK_THE_HOSTS),
    (
        r"^Name +(?:OpSys +Arch|User +GPUs) |^MyType = \"Machine\"",
        "HTCondor's slots are not read",
        _ASK_THE_HOSTS,
    ),
    (r"^ID +(?:Node Pool +)?DC +Name +Class ", "Nomad's nodes are not read", _ASK_THE_HOSTS),
)


def command_instead(text: str) -> tuple[str, str] | None:
    start = text[:10_000]
    return next(
        ((fact, run) for pattern, fact, run in _TOOLS if re.search(pattern, start, re.MULTILINE)), None
    )


def refuse(ledger: Ledger) -> Iterator[Reading]:
    if found := command_instead(ledger.text()):
        raise ArchgenError(found[0], place=ledger.place, hint=found[1])
    return iter(())
