"""Output that does not say which GPUs there are, or that archgen does not read: say what to run instead."""

import re

from archgen._base.errors import ArchgenError
from archgen._fleet.scan.importers.input_lines import InputLines
from archgen._fleet.scan.records import Reading

_ASK_THE_HOSTS = "run `archgen scan --hosts 'node[01-64]'`, or scan what `pdsh -w NODES nvidia-smi -L` prints"
_SINFO = "run `sinfo -o '%N %G' | archgen scan -`"
# For each tool: a pattern for the start of its output, what is wrong, and what to run instead.
_TOOLS = (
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


def recognise(text: str) -> ArchgenError | None:
    """Return the error for a text that is the output of one of these tools."""
    for pattern, fact, hint in _TOOLS:
        if re.search(pattern, text[:10_000], re.MULTILINE):
            return ArchgenError(fact, hint=hint)
    return None


def refuse(lines: InputLines) -> list[Reading]:
    """Raise the error for the tool whose output this is, so that no other importer reads it."""
    if error := recognise(lines.remaining_text()):
        error.place = lines.place
        raise error
    return []
