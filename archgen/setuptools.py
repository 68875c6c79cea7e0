"""Build CUDA extensions for a fleet from setup.py, and check the result."""

import logging as _logging
import os as _os
from typing import Any as _Any

from setuptools import Extension as _Extension
from setuptools.command.build_ext import build_ext as _build_ext
from setuptools.errors import CompileError as _CompileError
from setuptools.errors import SetupError as _SetupError

from archgen import _extension
from archgen._base.errors import ArchgenError as _ArchgenError

__all__ = ["BuildExt", "CudaExtension"]

_LOG = _logging.getLogger("archgen")


class CudaExtension(_Extension):
    """An extension whose `.cu` sources nvcc compiles for a fleet. $ARCHGEN_FLEET overrides `fleet`."""

    def __init__(
        self,
        name: str,
        sources: list[str],
        *,
        fleet: "str | _os.PathLike[str]" = "fleet.yaml",
        only: str | None = None,
        cover: str | None = None,
        features: str | None = None,
        ptx: str | None = None,
        jit: str | None = None,
        baseline: str | None = None,
        nvcc_args: list[str] | None = None,
        **kwargs: _Any,
    ) -> None:
        super().__init__(name, [_os.fspath(source) for source in sources], **kwargs)
        if isinstance(self.extra_compile_args, dict) or isinstance(nvcc_args, str):
            raise _SetupError(
                "archgen: give two lists: extra_compile_args for the host, and nvcc_args for nvcc"
            )
        policy = {"cover": cover, "features": features, "ptx": ptx, "jit": jit, "baseline": baseline}
        self._cuda = _extension.CudaExtensionOptions(
            fleet=_os.fspath(fleet),
            only=only,
            policy=policy,
            nvcc_args=[str(argument) for argument in nvcc_args or ()],
        )


class BuildExt(_build_ext):
    """The `build_ext` command for CudaExtension. Other extensions build as usual."""

    def build_extension(self, ext: _Extension) -> None:
        if not isinstance(ext, CudaExtension):
            super().build_extension(ext)
            return
        output = self.get_ext_fullpath(ext.name)
        try:
            build = _extension.CudaBuild(ext._cuda, self._project_folder(), self.plat_name, _LOG.warning)
            folder = _os.path.join(self.build_temp, ext.name)
            options = self._preprocessor_options(ext)
            host_extension, changed = build.compile(ext, folder, options, force=bool(self.force))
            if changed and _os.path.exists(output):
                _os.unlink(output)  # forces a link, as setuptools compares times only to the second
            super().build_extension(host_extension)
            build.verify(output)
        except _ArchgenError as error:
            # Left in place, the old or wrong library would look up to date to the next build.
            if _os.path.exists(output):
                _os.unlink(output)
            raise _CompileError(f"archgen: {error}") from None

    def get_source_files(self) -> list[str]:
        """Return the sources and the project's fleet files, so that the project builds from its sdist."""
        fleet_files = [ext._cuda.fleet for ext in self.extensions if isinstance(ext, CudaExtension)]
        return [*super().get_source_files(), *filter(_is_file_in_project, fleet_files)]

    def _preprocessor_options(self, ext: _Extension) -> list[str]:
        """Return the -D, -U and -I options of the extension, and those given to `build_ext`."""
        defined = (*ext.define_macros, *(self.define or ()))
        undefined = (*ext.undef_macros, *(self.undef or ()))
        include_dirs = (*ext.include_dirs, *self.include_dirs)
        return [
            *(f"-D{name}" if value is None else f"-D{name}={value}" for name, value in defined),
            *(f"-U{name}" for name in undefined),
            *(f"-I{folder}" for folder in include_dirs),
        ]

    def _project_folder(self) -> str:
        return _os.path.dirname(_os.path.abspath(self.distribution.script_name or "setup.py"))


def _is_file_in_project(path: str) -> bool:
    return _os.path.isfile(path) and not _os.path.isabs(path) and ".." not in path
