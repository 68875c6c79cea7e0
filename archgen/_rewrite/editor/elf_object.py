"""Edit an ELF object. It has no addresses yet, so its sections can take any size."""

from math import inf

from archgen._rewrite.editor.elf_file import ElfFile, Place, header_patches, laid_out, packed, table_bytes
from archgen._rewrite.editor.splices import Splice, aligned, moved, padded, patch, size_of

_KEPT_ALIGNMENT = 16  # of whatever follows in the file


def object_splices(file: ElfFile) -> list[Splice]:
    headers, contents, places = list(file.headers), list[Splice](), dict[int, Place]()
    for index, parcels in file.parcels.items():
        old = headers[index]
        offsets = packed(parcels, old.offset, inf, old.alignment) or {}
        pieces = laid_out(parcels, offsets, old.offset)
        room = old.size + aligned(size_of(pieces) - old.size, _KEPT_ALIGNMENT)
        contents.append(Splice(old.offset, old.end, padded(pieces, room)))
        headers[index] = old._replace(size=size_of(pieces))
        places |= {was: Place(index, now - old.offset) for was, now in offsets.items()}
    headers = [each._replace(offset=moved(each.offset, contents)) for each in headers]
    return [
        *contents,
        *file.followers(places),
        patch(file.table.start, table_bytes(headers)),
        *header_patches(moved(file.table.start, contents), len(headers)),
    ]
