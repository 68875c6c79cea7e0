"""`archgen inspect --kernels`, for people: what takes the space, what is there twice, and what is a stub."""

from collections import Counter
from collections.abc import Iterator, Sequence

from archgen._base.phrases import counted, listed, shortened, size_text
from archgen._model.code import Target
from archgen._model.report import Kernel
from archgen._render.names import demangled, template_of
from archgen._render.table import table

_ROWS = 15
_TARGET_COLUMNS = 6


def kernels_text(kernels: Sequence[Kernel], width: int) -> str:
    if not kernels:
        return "It has no cubin with a kernel in it."
    by_template: dict[str, list[Kernel]] = {}
    by_unit: dict[str, list[Kernel]] = {}
    templates = {name: template_of(demangled(name)) for name in {kernel.name for kernel in kernels}}
    for kernel in kernels:
        by_template.setdefault(templates[kernel.name], []).append(kernel)
        by_unit.setdefault(kernel.unit, []).append(kernel)
    total = _sizes(kernels)
    targets = sorted(target for target, _ in total.most_common(_TARGET_COLUMNS))
    parts = [
        f"{counted(len(kernels), 'kernel')}, with {size_text(total.total())} of machine code, uncompressed",
        _largest("kernel", by_template, targets, width),
        _largest("source file", by_unit, targets, width),
        *_duplicates(kernels, templates, width),
        *_stubs(by_template, width),
    ]
    return "\n\n".join(parts)


def _sizes(kernels: Sequence[Kernel]) -> Counter[Target]:
    sizes = Counter[Target]()
    for kernel in kernels:
        sizes.update(kernel.bytes)
    return sizes


def _largest(what: str, groups: dict[str, list[Kernel]], targets: list[Target], width: int) -> str:
    sizes = {name: _sizes(kernels) for name, kernels in groups.items()}
    rows = [
        (
            size_text(sizes[name].total()),
            *(size_text(sizes[name][target]) if target in sizes[name] else "-" for target in targets),
            f"{len(groups[name]):,}",
            shortened(name, 70),
        )
        for name in sorted(sizes, key=lambda name: -sizes[name].total())
    ]
    return _first_rows(("total", *map(str, targets), "count", what), rows, width)


def _duplicates(kernels: Sequence[Kernel], templates: dict[str, str], width: int) -> Iterator[str]:
    copies: dict[str, list[Kernel]] = {}
    for kernel in kernels:
        copies.setdefault(kernel.name, []).append(kernel)
    wasted, units = Counter[str](), dict[str, list[str]]()
    for name, same in copies.items():
        if same[1:]:
            wasted[templates[name]] += _sizes(same[1:]).total()
            units.setdefault(templates[name], []).extend(kernel.unit for kernel in same)
    rows = [
        (size_text(size), f"{shortened(name, 70)}, in {listed(units[name], 2)}")
        for name, size in wasted.most_common()
    ]
    if rows:
        yield _first_rows(("extra", "kernel that is in more than one unit"), rows, width)


def _stubs(by_template: dict[str, list[Kernel]], width: int) -> Iterator[str]:
    stubs = Counter(
        (name, kernel.stub_on) for name, some in by_template.items() for kernel in some if kernel.stub_on
    )
    rows = [
        (f"{count:,}", f"{shortened(name, 70)}: on {' '.join(map(str, targets))}")
        for (name, targets), count in stubs.most_common()
    ]
    if rows:
        yield _first_rows(
            ("count", "stub: empty or only a trap on these targets, and real on others"), rows, width
        )


def _first_rows(header: Sequence[str], rows: Sequence[Sequence[str]], width: int) -> str:
    rest = f"\nand {len(rows) - _ROWS:,} more; --json lists every kernel" if rows[_ROWS:] else ""
    return table(header, rows[:_ROWS], width, header[:-1]) + rest
