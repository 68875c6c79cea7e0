"""Edit an ELF object. It has no addresses yet, so its sections can take any size."""

from math import inf

from archgen._rewrite.editor.elf_file import ElfFile, Place, header_patches, laid_out, packed, table_bytes
from archgen._rewrite.editor.splices import Splice, aligned, moved, padded, patch, size_of

_KEPT_ALIGNMENT = 16  # sections resize by multiples of this, so that what follows them stays aligned


def object_splices(file: ElfFile) -> list[Splice]:
    """The changes that resize each edited section where it is, and update whatever refers to it."""
    headers = list(file.headers)
    contents: list[Splice] = []
    places: dict[int, Place] = {}  # by each container's old offset
    for index, containers in file.new_containers.items():
        old = headers[index]
        offsets = packed(containers, old.offset, inf, old.alignment) or {}
        pieces = laid_out(containers, offsets, old.offset)
        padded_size = old.size + aligned(size_of(pieces) - old.size, _KEPT_ALIGNMENT)
        contents.append(Splice(old.offset, old.end, padded(pieces, padded_size)))
        headers[index] = old._replace(size=size_of(pieces))
        for old_offset, new_offset in offsets.items():
            places[old_offset] = Place(index, new_offset - old.offset)
    headers = [header._replace(offset=moved(header.offset, contents)) for header in headers]
    return [
        *contents,
        *file.followers(places),
        patch(file.table.start, table_bytes(headers)),
        *header_patches(moved(file.table.start, contents), len(headers)),
    ]
