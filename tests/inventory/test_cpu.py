"""The CPU of a row's hosts: stated, known from the GPU, or read by a scan."""

import json

import pytest

import archgen
from archgen._catalog.gpus import find
from archgen._catalog.tables import rows
from support import fleet_of, write

CPUS = {
    "aarch64": [
        *(
            "GH200",
            "NVIDIA GH200 480GB",
            "GB200",
            "GB300",
            "GB10",
            "DGX Spark",
            "Jetson Nano",
            "Orin",
            "Thor",
        ),
        *("8.7", "g5g.xlarge", "p6e-gb200.36xlarge", "a4x-highgpu-4g", "Standard_ND128isr_GB300_v6"),
    ],
    "x86_64": ["g4dn.xlarge", "p6-b200.48xlarge", "p7-rubin.48xlarge", "a4-highgpu-8g", "Standard_NC6s_v3"],
    None: ["H100", "H200", "B200", "B300", "T4", "9.0", "10.0", "Hopper", "Rubin", "GH100", "Jetson TK1"],
}


def cpus_in(tmp_path, text):
    return [gpu.cpu for gpu in archgen.load_fleet(write(tmp_path, {"f": text}) / "f").gpus]


@pytest.mark.parametrize(("name", "cpu"), [(name, cpu) for cpu, names in CPUS.items() for name in names])
def test_what_a_name_says_of_its_cpu(tmp_path, name, cpu):
    assert fleet_of(name).gpus[0].cpu == cpu
    assert cpus_in(tmp_path, f"gpus: [{name}]") == [cpu]


def test_a_stated_cpu_beats_the_gpu_s_own_which_beats_the_file_s(tmp_path):
    text = "cpu: amd64\naliases: {box: GB10}\n"
    text += "gpus: [H100, GH200, box, {name: GH200, cpu: x86_64}, {name: L4, cpu: arm64}]"
    assert cpus_in(tmp_path, text) == ["x86_64", "aarch64", "aarch64", "x86_64", "aarch64"]


def test_an_unknown_cpu_is_an_error_on_its_line(tmp_path):
    with pytest.raises(archgen.ArchgenError, match=r"f:2: 'sparc' is not a CPU"):
        cpus_in(tmp_path, "gpus: [T4]\ncpu: sparc")


def test_the_table_names_real_models():
    assert [find(name).name for name, _ in rows("cpus")] == [name for name, _ in rows("cpus")]


def node(**labels):
    return json.dumps({"kind": "Node", "metadata": {"name": "n", "labels": labels}})


@pytest.mark.parametrize(
    ("inventory", "cpu"),
    [
        (node(**{"nvidia.com/gpu.product": "NVIDIA-L4", "kubernetes.io/arch": "arm64"}), "aarch64"),
        (node(**{"node.kubernetes.io/instance-type": "g5.xlarge"}), "x86_64"),
        ("GPU 0: NVIDIA GH200 480GB (UUID: x)", "aarch64"),
        ("NodeName=a Arch=aarch64 Gres=gpu:h100:1", "aarch64"),
        ('{"nodes": [{"name": "a", "architecture": "x86_64", "gres": "gpu:t4:1"}]}', "x86_64"),
        ("n1: aarch64\nn1: GPU 0: NVIDIA L4 (UUID: x)", "aarch64"),
        ("host,gpu,arch\nn1,L4,arm64", "aarch64"),
        ("host,gpu,arch,CPU\nn1,L4,Ada,Xeon", None),
        ("gpu\ng5g.xlarge", "aarch64"),
        ("GPU 0: NVIDIA H100 PCIe (UUID: x)", None),
    ],
)
def test_a_scan_writes_the_cpu_that_its_input_says(cli, tmp_path, inventory, cpu):
    written = cli("scan", write(tmp_path, {"input": inventory}) / "input").out
    assert (f"cpu: {cpu}\n" in written) == (cpu is not None)
    assert cpus_in(tmp_path, written) == [cpu]


def test_one_input_may_know_the_cpu_and_another_the_driver(cli, tmp_path):
    write(tmp_path, {"a": "NodeName=n1 Arch=aarch64 Gres=gpu:l4:1", "b": "n1: NVIDIA L4, 580.65.06"})
    assert cpus_in(tmp_path, cli("scan", "a", "b").out) == ["aarch64"]
