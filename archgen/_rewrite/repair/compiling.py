"""Run ptxas and nvlink, and keep what they make by its content, so that a second run is quick."""

import hashlib
import os
import subprocess
import tempfile
import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from archgen._base.errors import ArchgenError
from archgen._base.files import cache_folder, replacing, writing
from archgen._base.phrases import shortened
from archgen._base.temporary import scratch_folder
from archgen._binary.formats import fatbin
from archgen._binary.formats.compression import LZ4, ZSTD, unpack
from archgen._binary.formats.cubin import Cubin
from archgen._binary.formats.fatbin import Origin
from archgen._binary.formats.source import BytesSource, DamageError, FileSource, Slice, Source
from archgen._binary.units.unit import Unit
from archgen._model.code import Image, Role
from archgen._rewrite.editor.edit import Addition, CannotEditError
from archgen._rewrite.repair.choice import Compilation, Linking
from archgen._rewrite.repair.options import PtxasOptions, parse_options

_FIRST_THAT_IMPLIES_ZSTD = 13  # any driver that loads its cubins also unpacks zstd
_DIGEST_SIZE = 32


class CubinCompiler:
    def __init__(self) -> None:
        self.cached = 0
        self._folder = cache_folder("cubins")
        with suppress(OSError):
            os.makedirs(self._folder, exist_ok=True)
        if not os.access(self._folder, os.W_OK):
            self._folder = scratch_folder()
        self._running: set[subprocess.Popen[bytes]] = set()
        self._stopped = False
        self._one_image_at_a_time = threading.Lock()  # in memory, however many cores there are

    def stop(self) -> None:
        self._stopped = True
        for process in list(self._running):
            process.kill()

    def compile(self, order: Compilation) -> Addition:
        flags = [f"-arch={order.cubin.target}", "-m64", *options_of(order).known]
        if order.unit.role is Role.RELOCATABLE:
            flags.append("-c")
        source = order.unit.host.layout.source
        payload = order.unit.entry_of(order.ptx).payload

        def write_input(folder: Path) -> list[str]:
            with open(folder / "unit.ptx", "wb") as file:
                file.writelines(piece.rstrip(b"\0") for piece in unpack(source, payload))
            return ["unit.ptx"]

        content = source.chunks(payload.offset, payload.offset + payload.size)
        return self._made(order, order.ptxas.path, flags, content, write_input)

    def link(self, order: Linking, compiled: Sequence[Addition]) -> Addition:
        first = order.compiled[0]
        entries = [
            *(addition.entry for addition in compiled),
            *(_entry(unit, image) for unit, image in order.ready),
        ]

        def write_input(folder: Path) -> list[str]:
            for number, entry in enumerate(entries):
                (folder / f"{number}.cubin").write_bytes(_image_in(entry))
            return [f"{number}.cubin" for number in range(len(entries))]

        flags = ["-m64", f"--arch={first.cubin.target}"]
        if "-g" in options_of(first).known:
            flags.append("-g")
        content = (chunk for entry in entries for chunk in entry.chunks(0, entry.size))
        return self._made(first, first.ptxas.nvlink or "", flags, content, write_input)

    def _made(
        self,
        order: Compilation,
        program: str,
        flags: list[str],
        content: Iterable[bytes],
        write_input: Callable[[Path], list[str]],
    ) -> Addition:
        origin = _origin(order)
        packing = ZSTD if order.ptxas.toolkit.release.major >= _FIRST_THAT_IMPLIES_ZSTD else LZ4
        key = hashlib.sha256(repr((order.ptxas.banner, flags, origin.name, origin.flags, packing)).encode())
        for chunk in content:
            key.update(chunk)
        path = os.path.join(self._folder, key.hexdigest())
        image = order.cubin._replace(zstd=packing == ZSTD)
        if entry := _from_cache(path):
            self.cached += 1
            return Addition(image, entry)
        # Fixed names in a folder of its own, as a cubin with line numbers records them.
        with writing(tempfile.gettempdir()), tempfile.TemporaryDirectory(dir=scratch_folder()) as folder:
            with self._one_image_at_a_time:
                inputs = write_input(Path(folder))
            self._run([program, *flags, *inputs, "-o", "unit.cubin"], folder)
            with self._one_image_at_a_time:
                cubin = Path(folder, "unit.cubin").read_bytes()
                if Cubin(cubin).target().capability != image.target.capability:
                    raise CannotEditError(f"{program} did not make {image.target}")
                data = fatbin.cubin_entry(cubin, image.target, origin, packing)
                with replacing(path) as file:
                    file.writelines((hashlib.sha256(data).digest(), data))
        return Addition(image, Slice(FileSource(path), _DIGEST_SIZE, len(data), "a cached cubin"))

    def _run(self, command: list[str], folder: str) -> None:
        try:
            process = subprocess.Popen(
                command,
                cwd=folder,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
            )
        except OSError as error:
            raise ArchgenError(f"cannot run it: {error.strerror}", place=command[0]) from None
        self._running.add(process)
        if self._stopped:
            process.kill()
        lines = process.communicate()[0].decode(errors="replace").splitlines()
        self._running.discard(process)
        if process.returncode:
            ending = f"exit code {process.returncode}"
            if process.returncode < 0:
                ending = "it was killed; with too little memory, lower -j"
            message = next((line for line in lines if "error" in line or "fatal" in line), ending)
            raise CannotEditError(f"{os.path.basename(command[0])} failed: {shortened(message, 200)}")


def options_of(order: Compilation) -> PtxasOptions:
    return parse_options(_origin(order).options)


def _origin(order: Compilation) -> Origin:
    return fatbin.origin_of(order.unit.host.layout.source, order.unit.entry_of(order.ptx))


def _entry(unit: Unit, image: Image) -> Source:
    entry = unit.entry_of(image)
    return Slice(unit.host.layout.source, entry.offset, entry.size, "an entry")


def _image_in(entry: Source) -> bytes:
    source = BytesSource(fatbin.HEADER.pack(fatbin.MAGIC, entry.size) + entry.read(0, entry.size))
    container = fatbin.container_at(source, 0)
    return b"".join(unpack(source, container.entries[0].payload)) if container else b""


def _from_cache(path: str) -> Source | None:
    """It goes into someone's library, so it is not taken on trust."""
    with suppress(DamageError):
        file = FileSource(path)
        entry = Slice(file, _DIGEST_SIZE, file.size - _DIGEST_SIZE, "a cached cubin")
        digest = hashlib.sha256()
        for chunk in entry.chunks(0, entry.size):
            digest.update(chunk)
        if digest.digest() == file.read(0, _DIGEST_SIZE):
            return entry
    return None
