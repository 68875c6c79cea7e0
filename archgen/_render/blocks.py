"""One block for each file and cause, so that thousands of units read as a few paragraphs."""

from collections.abc import Iterable
from typing import NamedTuple

from archgen._base.phrases import counted, listed, one_line, shortened
from archgen._model.code import OFF_PLAN, Cause, Outcome, badness
from archgen._model.findings import Finding
from archgen._model.fleet import Gpu


class Block(NamedTuple):
    file: str
    code: Cause
    outcome: Outcome
    gpus: tuple[str, ...]
    units: int
    details: tuple[tuple[str, str], ...]  # label and text, in reading order

    @property
    def headline(self) -> str:
        units = f"{counted(self.units, 'unit')}, " if self.units else ""
        verdict = "not as planned" if self.code in OFF_PLAN else self.outcome
        return one_line(f"{self.file}: {units}{verdict} on {listed(self.gpus)} [{self.code}]")


def gpu_labels(gpus: Iterable[Gpu]) -> dict[Gpu, str]:
    """With the driver and the CPU only where the rows differ in them."""
    gpus = list(gpus)
    drivers, cpus = len({gpu.driver for gpu in gpus}) > 1, len({str(gpu) for gpu in gpus}) < len(gpus)
    cpus = cpus and len({gpu.cpu for gpu in gpus}) > 1
    return {
        gpu: one_line(
            f"{gpu}"
            + f", driver {gpu.driver}" * bool(drivers and gpu.driver)
            + f", {gpu.cpu}" * bool(cpus and gpu.cpu)
        )
        for gpu in gpus
    }


def blocks(findings: Iterable[Finding], labels: dict[Gpu, str]) -> list[Block]:
    """The worst first. GPUs share a block when all but the remedy is the same for them."""
    on_one_gpu: dict[tuple[object, ...], list[Finding]] = {}
    for each in findings:
        own_story = each.reason if not each.units or each.code in OFF_PLAN else ""
        on_one_gpu.setdefault((each.location, each.code, each.gpu, each.remedy, own_story), []).append(each)
    shared: dict[Block, list[Finding]] = {}
    for alike in on_one_gpu.values():
        shared.setdefault(_block(alike), []).append(alike[0])
    found = (
        block._replace(
            gpus=tuple(labels[each.gpu] for each in firsts), details=(*block.details, *_fixes(firsts))
        )
        for block, firsts in shared.items()
    )
    return sorted(found, key=lambda block: -badness(block.outcome))


def _block(alike: list[Finding]) -> Block:
    most = max(alike, key=lambda finding: len(finding.units))
    units = [unit for finding in alike for unit in finding.units]
    kernels = list(dict.fromkeys(shortened(kernel) for unit in units for kernel in unit.kernels))
    others = sum(len(finding.units) for finding in alike if finding.targets != most.targets)
    details = (
        ("units", listed((unit.name for unit in units), 4)),
        ("kernels", ", ".join(kernels[:3] + ["..."] * (len(kernels) > 3))),
        ("has", " ".join(most.targets) + f" (other targets in {counted(others, 'unit')})" * bool(others)),
        ("why", most.reason),
    )
    shown = tuple((label, one_line(text)) for label, text in details if text)
    return Block(str(most.location), most.code, most.outcome, (), len(units), shown)


def _fixes(findings: list[Finding]) -> list[tuple[str, str]]:
    gpus: dict[str, list[str]] = {}
    for finding in findings:
        gpus.setdefault(finding.remedy, []).append(finding.gpu.name)
    return [
        ("fix", one_line(f"for {listed(names)}: " * (len(gpus) > 1) + text)) for text, names in gpus.items()
    ]
