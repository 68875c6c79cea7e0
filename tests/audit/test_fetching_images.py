"""Image names, through real skopeo from a local registry, and through a stand-in for docker."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from archgen._audit.fetching.images import fetch_image
from archgen._base.errors import CannotTellError
from support import needs, write
from support.indexes import packages
from support.packages import image, library

# It keeps the architecture of its one image in the file `tag`.
DOCKER = """#!/bin/sh
tag="${0%/*}/tag"
case $1 in
image) read -r architecture < "$tag"; echo "${architecture:-Error: No such image}"; [ -n "$architecture" ];;
pull) echo "${2#*/}" > "$tag";;
save) read -r architecture < "$tag"; echo "$architecture" > "$3";;
rmi) : > "$tag";;
esac
"""


def install_stand_in(name, script, folder, monkeypatch):
    write(folder, {name: script})
    (folder / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(folder))


@pytest.mark.parametrize("local", ["", "arm64\n"])
def test_docker_gives_the_image_and_its_names_stay_as_they_were(tmp_path, monkeypatch, local):
    install_stand_in("docker", DOCKER, write(tmp_path, {"tag": local}), monkeypatch)
    with open(fetch_image("localhost/app:1", "aarch64", print)) as saved:
        assert saved.read() == "arm64\n"
    assert (tmp_path / "tag").read_text() == local


def test_a_local_image_for_another_cpu_is_not_pulled_over(tmp_path, monkeypatch):
    install_stand_in("docker", DOCKER, write(tmp_path, {"tag": "amd64\n"}), monkeypatch)
    with pytest.raises(CannotTellError, match="would replace the image that docker has"):
        fetch_image("localhost/app:1", "aarch64", print)
    assert (tmp_path / "tag").read_text() == "amd64\n"


def test_a_tool_that_hangs_is_stopped(cli, tmp_path, monkeypatch):
    install_stand_in("crane", "#!/bin/sh\nexec /bin/sleep 60\n", tmp_path, monkeypatch)
    monkeypatch.setenv("ARCHGEN_FETCH_TIMEOUT", "0.1")
    result = cli("audit", "localhost/app:1", "--gpu", "H100")
    assert result.code == 3
    assert "crane did not finish in 0.1 seconds" in result.err
    monkeypatch.setenv("ARCHGEN_FETCH_TIMEOUT", "soon")
    assert cli("audit", "localhost/app:1", "--gpu", "H100").code == 2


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
        monkeypatch.setattr("archgen._audit.fetching.images._ENGINES", ())
        result = cli("audit", f"{host}/app:1", "--gpu", "H100", "--json")
        server.shutdown()
    assert packages(result) == [{"k.so": "no-image"}]
