"""Lock files, as uv writes them and as the standard allows."""

import pytest

import archgen
from support import needs, run, write
from support.indexes import (
    APP_ON_TWO_CPUS,
    H100,
    TWO_CPUS,
    cuda_wheel,
    only_index,
    packages,
    served,
    set_up_uv,
    sha256,
)

PYLOCK = 'lock-version = "1.0"\ncreated-by = "test"\n'
PROJECT = '[project]\nname = "site"\nversion = "1"\nrequires-python = ">=3.10"\ndependencies = ["app"]\n'
CHOICES = """
[project.optional-dependencies]
old = ["frame==1"]
new = ["frame==2"]
[dependency-groups]
dev = ["tester"]
train = ["trainer"]
[tool.uv]
conflicts = [[{ extra = "old" }, { extra = "new" }]]
"""


@pytest.fixture
def index(tmp_path, monkeypatch):
    with only_index(tmp_path, monkeypatch) as folder:
        yield folder


def lock(tmp_path, index, project):
    write(tmp_path, {"pyproject.toml": project})
    run("uv", "lock", "-q", "--no-index", "--find-links", index, cwd=tmp_path)


def locked(name, folder, more=""):
    (file_name,) = files = cuda_wheel(name)
    write(folder, files)
    wheels = f'wheels = [{{ path = "{file_name}", hashes = {{ sha256 = "{sha256(files)}" }} }}]'
    return f'[[packages]]\nname = "{name}"\n{wheels}\n{more}\n'


@needs("uv")
def test_lock_files_that_uv_wrote(cli, index, tmp_path):
    write(tmp_path, {"pyproject.toml": PROJECT})
    assert "run `uv lock`" in cli("audit", "pyproject.toml", *H100).err
    lock(tmp_path, index, PROJECT)
    run("uv", "export", "-q", "--frozen", "-o", "pylock.toml", cwd=tmp_path)
    for target in ("-r uv.lock", "-r pylock.toml", "-r pyproject.toml", "pyproject.toml"):
        assert packages(cli("audit", *target.split(), *TWO_CPUS)) == APP_ON_TWO_CPUS
    assert "--python X.Y" in cli("audit", "-r", "uv.lock", "--python", "3.9", *H100).err


@needs("uv")
@pytest.mark.parametrize("defaults", ["", 'default-groups = ["train"]', 'default-groups = "all"'])
def test_extras_and_groups_are_those_that_uv_installs(cli, index, tmp_path, defaults):
    write(index, cuda_wheel("frame", "1") | cuda_wheel("frame", "2") | cuda_wheel("tester"))
    write(index, cuda_wheel("trainer", requires=["frame"]))
    lock(tmp_path, index, PROJECT + CHOICES + defaults)
    for options in ("", "--extra old", "--extra new --group train", "--extra old --group train"):
        exported = run("uv", "export", "--frozen", "--no-hashes", *options.split(), cwd=tmp_path)
        expected = {word for word in exported.split() if "==" in word[1:]} - {"app==1"}
        (row,) = cli("audit", "-r", "uv.lock", *options.split(), *H100).json["gpus"]
        assert {f"{package['name']}=={package['version']}" for package in row["packages"]} == expected

    notes = cli("audit", "-r", "uv.lock", *H100).json["notes"]
    assert "These extras of uv.lock were not audited, and --extra chooses them: new, old." in notes
    assert "choose from dev, train" in cli("audit", "-r", "uv.lock", "--group", "x", *H100).err
    both = cli("audit", "-r", "uv.lock", "--extra", "old", "--extra", "new", *H100)
    assert "cannot be installed together" in both.err


@needs("uv")
def test_what_uv_sync_would_build_is_not_audited(cli, index, tmp_path):
    write(tmp_path, {"near/pyproject.toml": '[project]\nname = "near"\nversion = "1"\n'})
    settings = '[tool.uv]\nsources.near = { path = "near", editable = true }\n'
    lock(tmp_path, index, PROJECT.replace('"app"', '"app", "near"') + settings)
    with open(tmp_path / "pyproject.toml", "a") as project:
        project.write('no-binary-package = ["extra"]\n')
    result = cli("audit", "-r", "uv.lock", *H100)
    assert packages(result) == [{"kernels": "", "extra": "no-wheel", "near": "no-wheel"}]


def test_extras_and_groups_of_a_pylock(cli, index, tmp_path):
    text = PYLOCK + 'extras = ["gpu"]\ndependency-groups = ["train"]\ndefault-groups = ["base"]\n'
    text += locked("base", tmp_path, "marker = \"'base' in dependency_groups\"")
    text += locked("train", tmp_path, "marker = \"'train' in dependency_groups\"")
    text += locked("gpu", tmp_path, "marker = \"'gpu' in extras\"")
    write(tmp_path, {"pylock.toml": text})
    assert packages(cli("audit", "-r", "pylock.toml", *H100)) == [{"base": ""}]
    audit = archgen.audit(
        [], archgen.fleet("H100"), requirements="pylock.toml", extras="GPU", groups=["train"], python="3.12"
    )
    assert {package.name for package in audit.gpus[0].packages} == {"base", "train", "gpu"}
    unknown = cli("audit", "-r", "pylock.toml", "--extra", "cuda", *H100)
    assert unknown.code == 2
    assert "choose from gpu" in unknown.err
    assert "--group goes only with a lock file" in cli("audit", "app", "--group", "train", *H100).err


@pytest.mark.parametrize(
    ("heading", "of_package", "python", "code"),
    [
        ('requires-python = "==3.11.7"', "", "3.11", 0),
        ('requires-python = "==3.11.7"', "", "3.11.7", 0),
        ('requires-python = "==3.11.7"', "", "3.11.8", 2),
        ("", 'requires-python = ">=3.12"', "3.11", 2),
        ("environments = [\"sys_platform == 'linux'\"]", "", "3.11", 0),
        ("environments = [\"sys_platform == 'darwin'\"]", "", "3.11", 3),
    ],
)
def test_a_pylock_is_only_for_the_hosts_that_it_names(cli, tmp_path, heading, of_package, python, code):
    write(tmp_path, {"pylock.toml": f"{PYLOCK}{heading}\n{locked('local', tmp_path, of_package)}"})
    assert cli("audit", "-r", "pylock.toml", "--python", python, *H100).code == code


def test_a_wheel_that_was_rebuilt_since_it_was_locked(cli, tmp_path):
    write(tmp_path, {"pylock.toml": PYLOCK + locked("local", tmp_path)})
    write(tmp_path, cuda_wheel("local", target="sm_90a"))
    result = cli("audit", "-r", "pylock.toml", *H100)
    assert result.code == 3
    assert "an installer would refuse it" in result.err


@needs("uv")
def test_uv_downloads_where_there_is_no_pip(cli, index, tmp_path, monkeypatch):
    monkeypatch.setattr("archgen._audit.fetching.download.has_pip", lambda: False)
    set_up_uv(tmp_path, index)
    (name,) = files = cuda_wheel("remote")
    with served(files) as (url, _):
        for digest, code in (("0" * 64, 3), (sha256(files), 0)):
            wheels = f'wheels = [{{ url = "{url}/{name}", hashes = {{ sha256 = "{digest}" }} }}]'
            write(tmp_path, {"pylock.toml": f'{PYLOCK}[[packages]]\nname = "remote"\n{wheels}'})
            assert cli("audit", "-r", "pylock.toml", *H100).code == code


def test_a_pylock_with_an_escaped_url_no_hashes_and_a_package_without_a_wheel(cli, tmp_path):
    (name,) = files = cuda_wheel("local", "1+cu128")
    url = (write(tmp_path, files) / name).as_uri()
    assert "%2B" in url  # as in PyTorch's index; packaging rejects such a URL in 26.1 and 26.2
    text = f"""{PYLOCK}
        [[packages]]
        name = "local"
        version = "1+cu128"
        wheels = [{{ url = "{url}", hashes = {{}} }}]
        [[packages]]
        name = "windows"
        wheels = [{{ path = "windows-1-py3-none-win_amd64.whl", hashes = {{ sha256 = "00" }} }}]
    """
    write(tmp_path, {"pylock.toml": text, "pylock.bad.toml": text.replace('name = "windows"', "")})
    assert packages(cli("audit", "-r", "pylock.toml", *H100)) == [{"local": "", "windows": "no-wheel"}]
    invalid = cli("audit", "-r", "pylock.bad.toml", *H100)
    assert invalid.code == 2
    assert "not a valid lock file" in invalid.err
