"""`archgen prune` and `archgen repair`, for people and as data."""

from collections.abc import Sequence

from archgen._base.phrases import counted, one_line, size_text
from archgen._model.report import EditedFile, Pruning, Repair
from archgen._render.blocks import blocks, gpu_labels
from archgen._render.check_text import block_text, check_text
from archgen._render.data import VERSION, Data, gpu_report_data

_MOST_FILES = 15


def pruning_text(pruning: Pruning, *, dry_run: bool) -> str:
    before, after = pruning.input_bytes, pruning.output_bytes
    lines = _file_lines(pruning.files, dry_run) or [
        "nothing was taken out" if pruning.warnings else "nothing to take out: the fleet loads all of it"
    ]
    is_whole_story = len(pruning.files) == 1 and pruning.files[0].bytes_before == before
    if before != after and not is_whole_story:
        lines.append(f"in all: {_sizes(before, after)}")
    if pruning.files:
        lines.append(
            "nothing was written" if dry_run else "confirmed: every fleet GPU loads the same images as before"
        )
    return "\n".join(lines)


def repair_text(repair: Repair, *, dry_run: bool) -> str:
    lines = _file_lines(repair.files, dry_run) or [
        "nothing would change" if dry_run else "nothing was changed"
    ]
    lines += (
        one_line(f"{counted(count, 'cubin')} {'to be compiled with' if dry_run else 'from'} ptxas of {ptxas}")
        for ptxas, count in repair.compilers.items()
    )
    if repair.cached:
        lines[-1] += f"; {repair.cached:,} were in the cache"
    if dry_run:
        left = blocks(repair.left, gpu_labels(report.gpu for report in repair.check.report.gpus))
        after = [*(["These would be left:", *map(block_text, left)] if left else []), "nothing was written"]
    else:
        after = [check_text(repair.check)]
    return "\n\n".join(filter(None, ("\n".join(lines), "\n".join(repair.obstacles), *after)))


def pruning_data(pruning: Pruning) -> Data:
    return VERSION | {
        "input": " ".join(pruning.outputs),
        "output": " ".join(pruning.outputs.values()),
        "input_bytes": pruning.input_bytes,
        "output_bytes": pruning.output_bytes,
        "removed_images": sum(file.removed_images for file in pruning.files),
        "removed_bytes": sum(file.removed_bytes for file in pruning.files),
        "warnings": pruning.warnings,
        "files": list(map(_file_data, pruning.files)),
    }


def repair_data(repair: Repair) -> Data:
    return VERSION | {
        "ok": repair.ok,
        "files": list(map(_file_data, repair.files)),
        "gpus": list(map(gpu_report_data, repair.check.report.gpus)),
        "obstacles": repair.obstacles,
        "warnings": list(dict.fromkeys((*repair.check.report.warnings, *repair.warnings))),
    }


def _file_data(file: EditedFile) -> Data:
    return {
        "path": file.path,
        "bytes_before": file.bytes_before,
        "bytes_after": file.bytes_after,
        "added": {str(target): count for target, count in file.added.items()},
        "removed_images": file.removed_images,
    }


def _file_lines(files: Sequence[EditedFile], dry_run: bool) -> list[str]:
    lines = []
    for file in sorted(files, key=lambda file: -abs(file.bytes_after - file.bytes_before))[:_MOST_FILES]:
        added = ", and ".join(
            f"{' '.join(targets)} to {counted(count, 'unit')}" for count, targets in _by_count(file).items()
        )
        facts = [f"{'would add' if dry_run else 'added'} {added}"] * bool(added)
        if file.removed_images:
            facts.append(
                f"{'would remove' if dry_run else 'removed'} {counted(file.removed_images, 'image')}"
            )
        if file.bytes_after != file.bytes_before:
            facts.append(_sizes(file.bytes_before, file.bytes_after))
        lines.append(one_line(f"{file.path}: {'; '.join(facts)}"))
    return lines + [f"and {counted(len(files) - _MOST_FILES, 'more file')}; --json lists them all"] * (
        len(files) > _MOST_FILES
    )


def _by_count(file: EditedFile) -> dict[int, list[str]]:
    targets: dict[int, list[str]] = {}
    for target, count in file.added.items():
        targets.setdefault(count, []).append(str(target))
    return targets


def _sizes(before: int, after: int) -> str:
    return f"{size_text(before)} -> {size_text(after)} ({after / before:.0%})"
