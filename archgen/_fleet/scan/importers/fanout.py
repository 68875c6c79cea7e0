"""Split the output of clush, pdsh, dshbak and ansible into what each host said."""

import re
from typing import NamedTuple

_HOSTS = r"[\w.\[][\w.@,/\[\]-]*"
_ANSIBLE = re.compile(
    rf"(?m)^({_HOSTS}) \| (CHANGED|SUCCESS|FAILED|UNREACHABLE|SKIPPED)(!)?(?: \| rc=(-?\d+))?(.*)"
)
_GATHERED = re.compile(rf"(?m)^-{{10,}} *\n+({_HOSTS})(?: \(\d+\))? *\n+-{{10,}} *$")
_FAILURE = re.compile(rf"(?m)^(?:clush|pdsh@\S+): ({_HOSTS})(?: \(\d+\))?: (.*)")
_PREFIXED = re.compile(rf"(?!CLUSTER: )({_HOSTS}):(?: (?!\d+\s*$)|$)")  # `A100: 8` is a count
_LOCAL_PREFIXES = ("bash", "sh", "zsh", "ssh", "nvidia-smi", "warning", "[warning]")
# From 2.19, ansible explains a failure once, above the first of the hosts that had it.
_EXPLANATION = re.compile(r"\[ERROR\]: (?:Task failed|Failed to connect)")
_NOT_STARTED = re.compile(r"rc=2 >>\s+Error executing command\.")


class Reply(NamedTuple):
    lines: list[str]
    failures: list[str]


def has_headings(text: str) -> bool:
    return bool(_ANSIBLE.search(text) or _GATHERED.search(text) or _FAILURE.search(text))


def has_prefixes(text: str) -> bool:
    # A title such as "Inventory: March" has a prefix too, but the lines under it have none.
    prefixed = [bool(_host_of(line)) for line in text[:100_000].split("\n") if line.strip()]
    return any(prefixed) and sum(prefixed) * 2 >= len(prefixed) and any(prefixed[len(prefixed) // 2 :])


def replies(text: str) -> dict[str, Reply]:
    """By host range. What no host said is under the empty name."""
    found: dict[str, Reply] = {}

    def reply(hosts: str) -> Reply:
        return found.setdefault(hosts, Reply([], []))

    # A gathered block's three heading lines become one, in ansible's form.
    text = _GATHERED.sub(r"\1 | SUCCESS", text)
    if missing := re.search(r"\[Errno 2\] No such file or directory: \S+", text):
        text = _NOT_STARTED.sub(lambda _: f"rc=2 >>\n{missing[0]}", text)
    current: Reply | None = None
    explanation: list[str] = []
    for line in filter(str.strip, text.split("\n")):
        if failure := _FAILURE.match(line):
            reply(failure[1]).failures.append(failure[2])
        elif heading := _ANSIBLE.match(line):
            hosts, status, no_output, code, rest = heading.groups()
            current, explanation = reply(hosts), []
            if no_output or status == "SKIPPED":
                current.failures.append(status.lower())
                current = Reply([], [])  # what follows is ansible's JSON, not the host's
            elif code and int(code):
                current.failures.append(f"exit code {code}")
            if "(stdout)" in rest:  # ansible -o
                current.lines.extend(re.split(r"\\n| \(stderr\) ", rest.partition("(stdout)")[2].strip()))
        elif explanation or _EXPLANATION.match(line):
            explanation.append(line)
        elif (hosts := _host_of(line)) and re.search(r"ssh:|Connection|denied|not found", line):
            reply(hosts).lines.append(line[len(hosts) + 2 :])  # clush -b leaves stderr ungathered
        elif current is not None:
            current.lines.append(line)
        elif hosts := _host_of(line):
            reply(hosts).lines.append(line[len(hosts) + 2 :])
        else:
            reply("").lines.append(line)
    if explanation:  # of a host that the text lacks
        reply("").lines.extend(explanation)
    return found


def _host_of(line: str) -> str:
    match = _PREFIXED.match(line)
    return match[1] if match and match[1].lower() not in _LOCAL_PREFIXES else ""
