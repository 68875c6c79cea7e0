"""A shadow toolkit: links to a real one, with the stand-in as its nvcc.

CMake remembers its compiler's path, so a shadow is kept. Its folder is named after its content, so
it never changes, and builds for two fleets never share one.
"""

import hashlib
import os
import re
import shlex
import shutil
import stat
import subprocess
import sys
import tempfile

import archgen
from archgen._base.errors import ArchgenError
from archgen._base.files import cache_folder
from archgen._model.fleet import Fleet
from archgen._steering.settings import Settings, read_settings

# The toolkit's `bin` may be conda's or /usr/bin. Their other programs must not move to the front of PATH.
_TOOLS = re.compile(
    r"__nvcc\w+|bin2c|compute-sanitizer|crt|cu\+\+filt|cuda.*|cuobjdump|fatbinary|ncu.*|nsys.*"
    r"|nvdisasm|nvlink|nvprof|nvprune|ptxas|tileiras"
)
_START = (
    "import gc, sys; gc.disable(); sys.path[:] = {path!a}; "
    "from archgen._steering.stand_in import main; sys.exit(main(sys.argv[1], sys.argv[2:]))"
)
# -I and -S: pip's isolated builds hide installed packages, and the build's own must not be imported.
_SCRIPT = """\
#!/bin/sh
# Written by `archgen build`: nvcc, compiling for the fleet in ../archgen-settings.json.
[ -x {python} ] && [ -d {package} ] && exec {python} -I -S -c {start} {folder} "$@"
echo "archgen: the installation that made $0 is gone; configure this build again" >&2
exit 1
"""


def real_nvcc(nvcc: str) -> str:
    """The absolute path of a compiler; for a stand-in, that of the compiler behind it."""
    path = os.path.abspath(shutil.which(nvcc) or nvcc)
    shadow = read_settings(_root_of(os.path.realpath(path)))
    return shadow.nvcc if shadow else path


def settings_for(nvcc: str, fleet: Fleet, widen: bool) -> Settings:
    steps = subprocess.run(
        [nvcc, "--dryrun", "-E", "conftest.cu"], stdin=subprocess.DEVNULL, capture_output=True
    )
    here = re.search(r"(?m)^#\$ _HERE_=(.+)$", os.fsdecode(steps.stderr))
    return Settings(fleet, widen, nvcc, os.path.abspath(os.path.join(here[1], "nvcc")) if here else nvcc)


def shadow_toolkit(settings: Settings) -> str:
    """The folder of the shadow for these settings, made if it is not there."""
    digest = hashlib.sha256(ascii([settings.text(), _script("")]).encode()).hexdigest()[:16]
    failures = []
    for home in _homes():
        folder = os.path.join(home, "toolkits", digest)
        try:
            _make_private(home)
            if not (read_settings(folder) and os.path.isfile(os.path.join(folder, "bin", "nvcc"))):
                _make(folder, settings)
            return folder
        except OSError as error:
            failures.append(f"{home}: {error.strerror}")
    hint = "set XDG_CACHE_HOME to a folder that you can write to, with no spaces in its path"
    raise ArchgenError(f"there is nowhere to keep the stand-in for nvcc ({'; '.join(failures)})", hint=hint)


def _homes() -> list[str]:
    """Makefiles do not quote $(NVCC), so a cache whose path needs quoting is passed over."""
    homes = (cache_folder(), f"/var/tmp/archgen-{os.getuid()}")
    return [home for home in homes if re.fullmatch(r"/[\w@+./-]+", home)]


def _make_private(home: str) -> None:
    """What is kept here is run as a compiler, so nobody else may have put it there."""
    os.makedirs(home, mode=0o755, exist_ok=True)
    if os.lstat(home).st_uid != os.getuid() or os.stat(home).st_mode & stat.S_IWOTH:
        raise PermissionError(0, "it belongs to another user, or anyone can write to it")


def _make(folder: str, settings: Settings) -> None:
    """All at once, by a rename: another build may be making the same one."""
    os.makedirs(os.path.dirname(folder), exist_ok=True)
    with tempfile.TemporaryDirectory(dir=os.path.dirname(folder), prefix=".") as scratch:
        draft = os.path.join(scratch, "new")
        os.makedirs(os.path.join(draft, "bin"))
        for name, target in _links(settings).items():
            os.symlink(target, os.path.join(draft, name))
        settings.write(draft)
        script = os.path.join(draft, "bin", "nvcc")
        with open(script, "wb") as file:
            file.write(os.fsencode(_script(folder)))
        os.chmod(script, 0o755)
        # ccache knows a compiler by its size and time, and every stand-in has the same size.
        os.utime(script, (10**9 + int(os.path.basename(folder)[:7], 16),) * 2)
        try:
            os.rename(draft, folder)
        except OSError:
            if not (read_settings(folder) and os.path.isfile(os.path.join(folder, "bin", "nvcc"))):
                os.rename(folder, os.path.join(scratch, "damaged"))  # a cache cleaner took part of it
                os.rename(draft, folder)


def _links(settings: Settings) -> dict[str, str]:
    # A wrapper script in /usr/local/bin is not part of a toolkit; Debian's in /usr/bin is.
    root = _root_of(settings.nvcc)
    if not any(os.path.exists(os.path.join(root, each)) for each in ("targets", "include/cuda_runtime.h")):
        root = _root_of(settings.binary)
    links = {name: os.path.join(root, name) for name in os.listdir(root) if name != "bin"}
    if "lib" in links:
        links.setdefault("lib64", links["lib"])  # builds look for it, and PyPI's and conda's toolkits lack it
    for tools in (os.path.join(root, "bin"), os.path.dirname(settings.binary)):
        names = filter(_TOOLS.fullmatch, os.listdir(tools)) if os.path.isdir(tools) else ()
        links |= {f"bin/{name}": os.path.join(tools, name) for name in names}
    return links


def _root_of(nvcc: str) -> str:
    return os.path.dirname(os.path.dirname(nvcc))


def _script(folder: str) -> str:
    package = os.path.dirname(os.path.abspath(archgen.__file__))
    # The first entry is the folder of the script that was run, or the current one.
    path = [
        each for each in sys.path[0 if getattr(sys.flags, "safe_path", False) else 1 :] if os.path.isabs(each)
    ]
    if os.path.dirname(package) not in path:
        path.insert(0, os.path.dirname(package))
    words = {
        "python": sys.executable,
        "package": package,
        "start": _START.format(path=path),
        "folder": folder,
    }
    return _SCRIPT.format_map({name: shlex.quote(word) for name, word in words.items()})
