"""`scan --hosts` against a real sshd on loopback. Each host name is an alias for it."""

import getpass
import os
import platform
import shutil
import socket
import subprocess
import time
from contextlib import suppress

import pytest

from support import ARCHGEN, run, write

SSHD = shutil.which("sshd", path=f"{os.environ['PATH']}:/usr/sbin")
HOSTS = ("gpu01", "gpu02", "old", "cpu", "broken", "slow")
NVIDIA_SMI = """#!/bin/sh
case "$STAND_IN_HOST $*" in
  gpu*) echo 'name, driver_version, pci.device_id, compute_cap'
        echo 'NVIDIA H100 PCIe, 570.86.15, 0x233110DE, 9.0' ;;
  old*compute_cap*) echo 'Field "compute_cap" is not a valid field to query.'; exit 2 ;;
  old*) printf 'name, driver_version, pci.device_id\\nTesla K80, 470.57.02, 0x102D10DE\\n' ;;
  cpu*) echo 'No devices were found'; exit 6 ;;
  broken*) echo 'Failed to initialize NVML: Driver/library version mismatch'; exit 18 ;;
  slow*) sleep 8 ;;
esac
"""

pytestmark = pytest.mark.skipif(not (SSHD and shutil.which("ssh")), reason="needs OpenSSH's sshd and ssh")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@pytest.fixture(scope="module")
def scan(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ssh")
    port = free_port()
    for key in ("host", "user"):
        run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / key)
    server = f"""ListenAddress 127.0.0.1:{port}\nHostKey {folder}/host\nPidFile none\nStrictModes no
        AuthorizedKeysFile {folder}/user.pub\nPasswordAuthentication no\nAcceptEnv STAND_IN_HOST
        ForceCommand PATH={folder}/remote:$PATH; eval "$SSH_ORIGINAL_COMMAND"\n"""
    client = "".join(f"Host {host}\nSetEnv STAND_IN_HOST={host}\n" for host in HOSTS)
    client += f"""Host down\nPort {free_port()}\nHost *\nHostName 127.0.0.1\nPort {port}
        User {getpass.getuser()}
        IdentityFile {folder}/user\nUserKnownHostsFile {folder}/known\nStrictHostKeyChecking accept-new\n"""
    ssh = f'#!/bin/sh\nexec {shutil.which("ssh")} -F {folder}/ssh_config "$@"\n'
    write(
        folder,
        {"sshd_config": server, "ssh_config": client, "local/ssh": ssh, "remote/nvidia-smi": NVIDIA_SMI},
    )
    for program in ("local/ssh", "remote/nvidia-smi"):
        (folder / program).chmod(0o755)
    if os.geteuid() == 0:
        os.makedirs("/run/sshd", exist_ok=True)  # sshd insists on it when root starts it

    with subprocess.Popen([SSHD, "-D", "-E", folder / "log", "-f", folder / "sshd_config"]) as sshd:
        for _ in range(100):
            with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                break
            time.sleep(0.1)
        path = {"PATH": f"{folder}/local:{os.environ['PATH']}"}
        yield lambda *arguments, **options: run(*ARCHGEN, "scan", *arguments, env=path, **options)
        sshd.terminate()


@pytest.mark.slow
def test_hosts_are_asked_and_folded(scan):
    cpu = f"cpu: {platform.machine()}"
    assert " ".join(scan("--hosts", "gpu[01-02],old,cpu").split()) == (
        "warning: cpu: taken to have no GPU, as nvidia-smi finds none"
        f" version: 1 gpus: - name: Tesla K80 capability: 3.7 count: 1 driver: 470.57.02 {cpu} hosts: old"
        f" - name: H100 capability: 9.0 count: 2 driver: 570.86.15 {cpu} hosts: gpu[01-02]"
    )


@pytest.mark.slow
def test_hosts_that_do_not_answer_are_named_and_nothing_is_written(scan, tmp_path):
    output = scan(
        "--hosts", "gpu01,down,broken,slow", "--timeout", "5", "-o", tmp_path / "fleet.yaml", expect=3
    )
    for words in (
        "down: no answer",
        "Connection refused",
        "broken: nvidia-smi failed",
        "slow: no answer: timed out",
    ):
        assert words in output
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
@pytest.mark.parametrize("hosts", ["-oProxyCommand=x", "a;b", "", "n[1-", "n[1-200000]"])
def test_what_is_not_a_range_never_reaches_ssh(scan, hosts):
    assert "--hosts: " in scan(f"--hosts={hosts}", expect=2)
