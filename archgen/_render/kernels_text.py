"""`archgen inspect --kernels`, for people: what takes the space, what is there twice, and what is a stub."""

from collections import Counter
from collections.abc import Iterator, Sequence

from archgen._base.phrases import counted, listed, shortened, size_text
from archgen._model.code import Target
from archgen._model.facts import Kernel
from archgen._render.names import demangled, template_of
from archgen._render.table import table

_MOST_ROWS = 15
_MOST_TARGET_COLUMNS = 6


def kernels_text(kernels: Sequence[Kernel], width: int) -> str:
    """Tables of the largest kernels and source files, of duplicated kernels, and of stubs."""
    if not kernels:
        return "It has no cubin with a kernel in it."
    by_template: dict[str, list[Kernel]] = {}
    by_unit: dict[str, list[Kernel]] = {}
    names = {kernel.name for kernel in kernels}
    templates = {name: template_of(demangled(name)) for name in names}
    for kernel in kernels:
        by_template.setdefault(templates[kernel.name], []).append(kernel)
        by_unit.setdefault(kernel.unit, []).append(kernel)
    total = _sizes(kernels)
    targets = sorted(target for target, _ in total.most_common(_MOST_TARGET_COLUMNS))
    parts = [
        f"{counted(len(kernels), 'kernel')}, with {size_text(total.total())} of machine code, uncompressed",
        _largest("kernel", by_template, targets, width),
        _largest("source file", by_unit, targets, width),
        *_duplicates(kernels, templates, width),
        *_stubs(by_template, width),
    ]
    return "\n\n".join(parts)


def _sizes(kernels: Sequence[Kernel]) -> Counter[Target]:
    sizes: Counter[Target] = Counter()
    for kernel in kernels:
        sizes.update(kernel.bytes)
    return sizes


def _largest(what: str, groups: dict[str, list[Kernel]], targets: list[Target], width: int) -> str:
    """A table of these groups of kernels, largest first. `what` heads the column of their names."""
    sizes = {name: _sizes(kernels) for name, kernels in groups.items()}
    rows = []
    for name in sorted(sizes, key=lambda name: -sizes[name].total()):
        size = sizes[name]
        by_target = [size_text(size[target]) if target in size else "-" for target in targets]
        rows.append((size_text(size.total()), *by_target, f"{len(groups[name]):,}", shortened(name, 70)))
    return _first_rows(("total", *map(str, targets), "count", what), rows, width)


def _duplicates(kernels: Sequence[Kernel], templates: dict[str, str], width: int) -> Iterator[str]:
    by_name: dict[str, list[Kernel]] = {}
    for kernel in kernels:
        by_name.setdefault(kernel.name, []).append(kernel)
    wasted: Counter[str] = Counter()
    units: dict[str, list[str]] = {}
    for name, copies in by_name.items():
        if len(copies) > 1:
            wasted[templates[name]] += _sizes(copies[1:]).total()
            units.setdefault(templates[name], []).extend(kernel.unit for kernel in copies)
    rows = [
        (size_text(size), f"{shortened(name, 70)}, in {listed(units[name], 2)}")
        for name, size in wasted.most_common()
    ]
    if rows:
        yield _first_rows(("extra", "kernel that is in more than one unit"), rows, width)


def _stubs(by_template: dict[str, list[Kernel]], width: int) -> Iterator[str]:
    stubs: Counter[tuple[str, tuple[Target, ...]]] = Counter()
    for name, kernels in by_template.items():
        stubs.update((name, kernel.stub_on) for kernel in kernels if kernel.stub_on)
    rows = [
        (f"{count:,}", f"{shortened(name, 70)}: on {' '.join(map(str, targets))}")
        for (name, targets), count in stubs.most_common()
    ]
    if rows:
        yield _first_rows(
            ("count", "stub: empty or only a trap on these targets, and real on others"), rows, width
        )


def _first_rows(header: Sequence[str], rows: Sequence[Sequence[str]], width: int) -> str:
    text = table(header, rows[:_MOST_ROWS], width, right=header[:-1])
    if len(rows) > _MOST_ROWS:
        text += f"\nand {len(rows) - _MOST_ROWS:,} more; --json lists every kernel"
    return text
