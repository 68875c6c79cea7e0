"""Requirements, lock files and image names, through real pip, uv and skopeo, from local indexes."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from support import needs, run, write
from support.packages import image, library, tarred, wheel

TAGS = {cpu: f"py3-none-manylinux_2_28_{cpu}" for cpu in ("x86_64", "aarch64")}
FLEET = ("--gpu", "p5.48xlarge", "--gpu", "GH200", "--driver", "580", "--json")


@pytest.fixture
def index(tmp_path, monkeypatch):
    """`app` needs `kernels`, and on x86-64 `extra`. `source` has no wheel; building it leaves a mark."""
    needs_of_app = ("kernels", "extra; platform_machine == 'x86_64'")
    setup = f"open({str(tmp_path / 'was-built')!r}, 'w')".encode()
    files = wheel("app", "1", {}, requires=needs_of_app) | {
        "source-1.tar.gz": tarred({"source-1/setup.py": setup}, "gz")
    }
    files |= wheel(
        "sly",
        "1",
        {"s.so": library("sm_90")},
        requires=[f"source @ {(tmp_path / 'index/source-1.tar.gz').as_uri()}"],
    )
    files |= wheel("extra", "1", {"e.so": library("sm_90")}, tag=TAGS["x86_64"])
    for cpu, targets in (("x86_64", "sm_90"), ("aarch64", "compute_80")):
        files |= wheel("kernels", "1", {"k.so": library(targets, cpu=cpu)}, tag=TAGS[cpu])
    folder = write(tmp_path / "index", files)
    for name, value in {
        "PIP_NO_INDEX": "1",
        "PIP_FIND_LINKS": folder,
        "UV_OFFLINE": "1",
        "UV_FIND_LINKS": folder,
    }.items():
        monkeypatch.setenv(name, str(value))
    yield folder
    assert not (tmp_path / "was-built").exists()


def packages(result):
    """For each GPU, the code of each package's finding."""
    codes_by_gpu = []
    for gpu in result.json["gpus"]:
        codes_by_gpu.append({package["name"]: package["code"] for package in gpu["packages"]})
    return codes_by_gpu


BOTH = [{"kernels": "", "extra": ""}, {"kernels": "needs-jit"}]


@pytest.mark.slow
@pytest.mark.parametrize("tool", ["pip", pytest.param("uv", marks=needs("uv"))])
def test_each_cpu_gets_its_own_resolution_and_what_has_no_wheel_is_unknown(cli, index, monkeypatch, tool):
    monkeypatch.setattr("archgen._audit.fetching.wheels._prefers_pip", lambda: tool == "pip")
    assert packages(cli("audit", "app==1", "source", *FLEET)) == [
        codes | {"source": "no-wheel"} for codes in BOTH
    ]
    result = cli("audit", "sly", *FLEET, "--cpu", "x86_64")
    assert result.code == 3
    assert packages(result) == [{"sly": "", "the set of dependencies": "no-wheel"}]


def test_a_requirements_file_as_people_write_it(cli, index, tmp_path):
    text = """# pinned
        --no-binary :all:
        -r ../base.txt
        -e .
        git+https://user:secret@example.invalid/x.git
        pywin32==306 ; sys_platform == 'win32'
    """
    base = f"app==1 \\\r\n    --hash=sha256:{'0' * 64}  # via us\r\n".encode("utf-16")
    write(
        tmp_path, {"deep/requirements.txt": text, "base.txt": base, "pip.py": "raise SystemExit('imported')"}
    )
    result = cli("audit", "-r", "deep/requirements.txt", *FLEET, "--cpu", "x86_64")
    assert packages(result) == [
        BOTH[0] | dict.fromkeys(("./.", "git+https://example.invalid/x.git"), "no-wheel")
    ]
    assert "-r base.txt" in cli("audit", "base.txt", *FLEET).err
    assert (
        "bad.txt:2" in cli("audit", "-r", write(tmp_path, {"bad.txt": "app\napp=1"}) / "bad.txt", *FLEET).err
    )


@pytest.mark.slow
@needs("uv")
def test_lock_files_that_uv_wrote(cli, index, tmp_path):
    project = '[project]\nname = "site"\nversion = "1"\nrequires-python = ">=3.10"\ndependencies = ["app"]\n'
    write(tmp_path, {"pyproject.toml": project + '[dependency-groups]\ndev = ["extra"]\n'})
    run("uv", "lock", "-q", "--no-index", cwd=tmp_path)
    options = ("-q", "--frozen", "--no-dev")
    run("uv", "export", *options, "-o", "pylock.toml", cwd=tmp_path)
    for name in ("uv.lock", "pylock.toml"):
        assert packages(cli("audit", "-r", name, *FLEET)) == BOTH
    assert "--python X.Y" in cli("audit", "-r", "uv.lock", "--python", "3.9", *FLEET).err
    assert "not a lock file" in cli("audit", "-r", "pyproject.toml", *FLEET).err


def test_a_pylock_with_an_escaped_url_no_hashes_and_a_package_without_a_wheel(cli, index, tmp_path):
    files = wheel("local", "1+cu128", {"l.so": library("sm_90")})
    (name,) = files
    url = (write(index, files) / name).as_uri()
    assert "%2B" in url  # as in PyTorch's index; packaging rejects such a URL in 26.1 and 26.2
    text = f"""
        lock-version = "1.0"
        created-by = "test"
        [[packages]]
        name = "local"
        version = "1+cu128"
        wheels = [{{ url = "{url}", hashes = {{}} }}]
        [[packages]]
        name = "windows"
        wheels = [{{ path = "windows-1-py3-none-win_amd64.whl", hashes = {{ sha256 = "00" }} }}]
    """
    write(tmp_path, {"pylock.toml": text, "pylock.bad.toml": text.replace('name = "windows"', "")})
    result = cli("audit", "-r", "pylock.toml", *FLEET, "--cpu", "x86_64")
    assert packages(result) == [{"local": "", "windows": "no-wheel"}]
    invalid = cli("audit", "-r", "pylock.bad.toml", *FLEET)
    assert invalid.code == 2
    assert "not a valid lock file" in invalid.err


def test_without_a_tool_an_image_name_gives_the_command_that_exports_it(cli, monkeypatch):
    monkeypatch.setenv("PATH", "")
    result = cli("audit", "localhost/app:1", "--gpu", "H100")
    assert result.code == 3
    assert "docker save -o image.tar localhost/app:1" in result.err


@needs("umoci", "skopeo")
def test_an_image_name_is_fetched(cli, tmp_path, monkeypatch):
    layout = image(tmp_path / "layout", {"app/k.so": library("sm_80")})
    manifest = json.loads((layout / "index.json").read_text())["manifests"][0]

    class Registry(BaseHTTPRequestHandler):
        def do_GET(self):
            digest = (manifest["digest"] if "/manifests/" in self.path else self.path).rpartition(":")[2]
            body = b"{}" if self.path == "/v2/" else (layout / "blobs/sha256" / digest).read_bytes()
            self.send_response(200)
            self.send_header("Content-Type", manifest["mediaType"])
            self.send_header("Docker-Content-Digest", f"sha256:{hashlib.sha256(body).hexdigest()}")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Registry) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        host = f"127.0.0.1:{server.server_port}"
        write(
            tmp_path,
            {".config/containers/registries.conf": f'[[registry]]\nlocation = "{host}"\ninsecure = true\n'},
        )
        monkeypatch.setenv("HOME", str(tmp_path))
        monkeypatch.setattr("archgen._audit.fetching.images._has_locally", lambda *_: False)
        result = cli("audit", f"{host}/app:1", "--gpu", "H100", "--json")
        server.shutdown()
    assert packages(result) == [{"k.so": "no-image"}]


@pytest.mark.slow
def test_a_wheel_that_has_cuda_code_for_only_one_cpu(cli, index):
    for cpu, units in (("x86_64", ["sm_90"]), ("aarch64", [])):
        write(index, wheel("frame", "1", {"f.so": library(*units, cpu=cpu)}, tag=TAGS[cpu]))
    result = cli("audit", "frame", "kernels", *FLEET)
    assert [codes["frame"] for codes in packages(result)] == ["", "no-device-code"]
    alone = cli("audit", "frame", "kernels", "--gpu", "GH200", "--json")
    assert "These packages were named, and have no CUDA code of their own: frame 1." in alone.json["notes"]


def test_requirements_that_conflict_are_named(cli, index):
    write(index, wheel("strict", "1", {}, requires=["app==2"]))
    result = cli("audit", "strict", "app==1", *FLEET)
    assert result.code == 2
    assert "strict 1 depends on app==2" in result.err
