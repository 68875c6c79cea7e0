import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

import archgen
from archgen._catalog.architectures import is_tegra
from archgen._catalog.toolkits import known_toolkit, releases
from archgen._model.code import NATIVE, Image, Kind
from archgen._model.fleet import Policy
from archgen._plan import planner
from archgen._plan.nvcc import ask_nvcc
from archgen._rule import load
from support import fleet_of, run, targets_in, write
from support.cuda import NVCC


@pytest.mark.parametrize(
    ("gpus", "cuda", "policy", "targets"),
    [
        ("P100 V100", "12.9", {}, "sm_60 sm_70 compute_70"),
        ("A100 A10 L4", "12.8", {"cover": "fewest"}, "sm_80 compute_80"),
        ("A100 A10 L4 Orin", "12.8", {"cover": "fewest", "ptx": "none"}, "sm_80 sm_87"),
        ("A10 L4", "12.8", {"cover": "fewest", "ptx": "none"}, "sm_86"),
        ("Thor", "12.9", {"ptx": "none"}, "sm_101"),
        ("Thor", "13.0", {"ptx": "none"}, "sm_110"),
        ("10.1", "13.0", {"ptx": "none"}, "sm_110"),
        ("B200 B300", "13.0", {"features": "specific"}, "sm_100a sm_103a"),
        ("B200 B300", "13.0", {"features": "specific", "cover": "fewest"}, "sm_100a sm_103a"),
        ("A100 H100 B200 B300", "13.0", {"features": "family", "cover": "fewest"}, "sm_80 sm_90 sm_100f"),
        ("A100 H100", "13.0", {"features": "specific", "ptx": "newest"}, "sm_80 sm_90a compute_90"),
        ("T4 A100 GB10", "13.0", {"ptx": "both"}, "sm_75 sm_80 sm_121 compute_75 compute_121"),
        ("T4 H100", "13.0", {"ptx": "oldest"}, "sm_75 sm_90 compute_75"),
        ("A100 B200", "12.4", {"jit": "allow", "ptx": "none"}, "sm_80 compute_90"),
        ("T4 A100 H100 B200", "13.0", {"only": ">=9.0,<10"}, "sm_90 compute_90"),
        ("T4 A100 H100", "13.0", {"only": "<90", "ptx": "none"}, "sm_75 sm_80"),
        ("T4 A100 A10", "13.0", {"only": "==8.*", "ptx": "none"}, "sm_80 sm_86"),
    ],
)
def test_plans(gpus, cuda, policy, targets):
    assert archgen.plan(fleet_of(*gpus.split()), cuda=cuda, **policy).targets == targets.split()


@pytest.mark.parametrize("gpus", [("B200", "B300"), ("B300", "B200")], ids=" ".join)
def test_fewest_keeps_a_specific_cubin_beside_a_plain_one_that_would_load(gpus):
    """CUDA 12.8 has no target for the B300, which therefore gets plain sm_100."""
    plan = archgen.plan(fleet_of(*gpus), cuda="12.8", features="specific", cover="fewest")
    assert plan.targets == ["sm_100", "sm_100a"]


def test_orin_keeps_its_own_cubin_on_a_driver_that_would_load_a_desktop_one():
    plan = archgen.plan(fleet_of("A100", "Orin", driver="595.78"), cuda="13.2", cover="fewest", ptx="none")
    assert plan.targets == ["sm_80", "sm_87"]


def test_a_gpu_with_no_cubin_gets_only_the_highest_ptx():
    assert archgen.plan(fleet_of("B200"), cuda="11.8", jit="allow").targets == ["compute_90"]


def test_a_refusal_names_every_gpu_that_is_left_unserved():
    with pytest.raises(archgen.ArchgenError, match=r"P100 .* too old.*; nor can it serve V100 \(7.0\)"):
        archgen.plan(fleet_of("P100", "V100", "T4"), cuda="13.0")


def test_baseline(cli, tmp_path):
    write(tmp_path, {"fleet.yaml": "gpus: [Tesla K40c, Tesla M40]\npolicy: {baseline: 3.5}"})
    assert cli("flags", "--cuda", "7.5").out.split() == [
        "-gencode=arch=compute_35,code=sm_35",
        "-gencode=arch=compute_35,code=sm_52",
        "-gencode=arch=compute_35,code=compute_35",
    ]


@pytest.mark.nvcc
@pytest.mark.parametrize(
    ("fleet", "options", "code", "phrases"),
    [
        (
            "gpus:\n- P100\n- V100",
            "--cuda 13.0",
            1,
            ["fleet.yaml:2: P100 (6.0) is too old", "CUDA 9.0 to 12.9 serve"],
        ),
        ("gpus: [{name: H100, driver: 550.90}]", "--cuda 13.0", 1, ["driver 550.90", "CUDA 11.8 to 12.9"]),
        ("gpus: [H100]", "--cuda 13.0 --driver 535", 1, ["driver 535"]),
        ("gpus: [B200]", "--cuda 12.4", 1, ["jit: allow", "CUDA 12.8 to 13.5"]),
        ("gpus: [Orin]", "--cuda 11.1", 1, ["no cubin for Orin"]),
        ("gpus: [K80, A100, B200]", "--cuda 12.8", 1, ["2 builds", "11.8 for K80 (3.7)", "--only '==3.7'"]),
        ("gpus: [GTX 680, V100, H100, Rubin]", "--cuda 12.8", 1, ["2 builds"]),
        ("gpus: [GTX 680, K80, Xavier, 8.8, Tesla M2090]", "--cuda 12.8", 1, ["3 builds"]),
        ("gpus: [{name: B200, driver: 470}]", "--cuda 12.8", 1, ["no known release", "newer driver"]),
        ("gpus: [A100]", "--cuda 13.0 --baseline 7.0", 1, ["no target for baseline 7.0", "11.0 to 12.9"]),
        ("gpus: [T4, A100]", "--baseline 8.0", 2, ["baseline 8.0 is above T4"]),
        ("gpus: [H100]", "--baseline 8.0 --features specific", 2, ["cannot go with"]),
        ("gpus: [T4]", "--only >=9", 2, ["no GPU matches", "7.5"]),
        ("gpus: [T4]", "--only hopper", 2, ["not a range"]),
        ("gpus: [T4]", "--cuda 12.7", 2, ["not a release"]),
        ("gpus: [T4]", "--nvcc /bin/true", 2, ["does not answer as nvcc does"]),
        ("gpus: [T4]", "--nvcc /no/nvcc", 2, ["cannot run it"]),
    ],
)
def test_refusals(cli, tmp_path, fleet, options, code, phrases):
    write(tmp_path, {"fleet.yaml": fleet})
    result = cli("plan", *options.split())
    assert result.code == code
    assert result.out == ""
    for phrase in phrases:
        assert phrase in result.err


def test_cuda_compat_counts(cli, tmp_path):
    write(tmp_path, {"fleet.yaml": "gpus: [{name: H100, driver: 535.104.05, cuda_compat: 13.0}]"})
    assert cli("flags", "--cuda", "13.0").code == 0


def test_an_old_toolkit_gives_a_compatible_cubin_with_a_warning(cli):
    plan = cli("plan", "--gpu", "L4", "--cuda", "11.4", "--json").json
    assert plan["targets"][0] == "sm_86"
    assert plan["gpus"][0]["outcome"] == "compatible"
    assert "no target for L4" in plan["warnings"][0]


def test_with_no_nvcc_the_newest_serving_release_is_used_and_said(cli, monkeypatch):
    monkeypatch.setattr("archgen._plan.nvcc.find_nvcc", lambda: None)
    result = cli("flags", "--gpu", "V100", "--format", "torch")
    assert result.out == "7.0+PTX\n"
    assert "CUDA 12.9" in result.err
    assert cli("flags", "--gpu", "K80", "--gpu", "B200").code == 1


def test_an_nvcc_newer_than_the_table_is_believed(cli, tmp_path):
    script = """#!/bin/sh
echo "release 14.2, V14.2.1"
echo "--gpu-code <code>"; echo " Allowed values for this option: 'sm_100','sm_140','sm_140a'."; echo "--next"
"""
    (write(tmp_path, {"nvcc": script}) / "nvcc").chmod(0o755)
    plan = cli("plan", "--gpu=14.0", "--nvcc=./nvcc", "--features=specific", "--json").json
    assert plan["cuda"] == "14.2"
    assert plan["targets"] == ["sm_140a"]
    assert cli("plan", "--gpu=B200", "--nvcc=./nvcc", "--driver=580").code == 1


def test_plan_explains_the_fleet_and_the_rest(cli, tmp_path):
    write(tmp_path, {"fleet.yaml": "gpus: [{name: A100, count: 60}, {name: A100, count: 4}, H100]"})
    lines = [" ".join(line.split()) for line in cli("plan", "--cuda", "12.8").out.splitlines()]
    assert "A100 (8.0) 64 - sm_80 exact sm_80 is built for 8.0" in lines
    outside = {
        gpu["capability"]: gpu["outcome"] for gpu in cli("plan", "--cuda", "12.8", "--json").json["outside"]
    }
    assert outside["7.5"] == "fails"
    assert outside["8.9"] == "compatible"
    assert outside["12.0"] == "jit"
    assert any(line.startswith("JIT, from compute_90 10.0") for line in lines)


@st.composite
def fleets(draw):
    toolkit = known_toolkit(draw(st.sampled_from(list(releases()))))
    capabilities = sorted({str(cubin.capability) for cubin in toolkit.cubins})
    names = draw(st.lists(st.sampled_from(capabilities), min_size=1, max_size=5, unique=True))
    return fleet_of(*names), toolkit


@pytest.mark.slow
@given(fleets(), st.sampled_from([("portable", ""), ("family", "f")]))
def test_fewest_is_the_highest_of_the_true_minima(case, features):
    fleet, toolkit = case
    name, suffix = features
    plan = planner.plan(fleet._replace(policy=Policy(cover="fewest", features=name, ptx="none")), toolkit)
    majors = {gpu.capability.major for gpu in fleet.gpus}
    candidates = [
        cubin
        for cubin in toolkit.cubins
        if cubin.capability.major in majors
        and cubin.suffix == (suffix if cubin._replace(suffix=suffix) in toolkit.cubins else "")
    ]

    def serves(cubins):
        return all(load([Image(cubin) for cubin in cubins], gpu).outcome in NATIVE for gpu in fleet.gpus)

    for size in range(1, 6):
        minima = [sorted(cubins) for cubins in itertools.combinations(candidates, size) if serves(cubins)]
        if minima:
            break
    assert [gencode.code for gencode in plan.gencodes] == max(minima)


@given(
    fleets(),
    st.sampled_from(["exact", "fewest"]),
    st.sampled_from(["portable", "family", "specific"]),
    st.randoms(),
)
def test_any_plan_is_native_ordered_and_free_of_fatal_pairs(case, cover, features, random):
    fleet, toolkit = case
    fleet = fleet._replace(policy=Policy(cover=cover, features=features, ptx="both"))
    plan = planner.plan(fleet, toolkit)
    cubins = [gencode.code for gencode in plan.gencodes if gencode.code.kind is Kind.CUBIN]
    assert set(cubins) <= toolkit.cubins
    assert not any(cubin.suffix == "f" and cubin._replace(suffix="") in cubins for cubin in cubins)
    for gpu, answer in plan.loads:
        assert answer.outcome in NATIVE
        if cover == "exact" or is_tegra(gpu.capability):
            assert answer.outcome == "exact"
    shuffled = fleet._replace(gpus=tuple(random.sample(fleet.gpus, len(fleet.gpus))))
    assert planner.plan(shuffled, toolkit).gencodes == plan.gencodes == tuple(sorted(plan.gencodes))


@pytest.mark.nvcc
@pytest.mark.parametrize("cover", ["exact", "fewest"])
@pytest.mark.parametrize(
    "policy",
    [
        {},
        {"ptx": "oldest", "jit": "allow"},
        {"ptx": "none"},
        {"baseline": "oldest", "ptx": "both"},
        {"features": "family"},
        {"features": "family", "ptx": "both"},
        {"features": "specific"},
        {"features": "specific", "ptx": "newest"},
    ],
    ids=str,
)
def test_a_plan_for_every_gpu_of_the_toolkit_compiles_and_passes(tmp_path, cover, policy):
    """Set CUDACXX to try another toolkit."""
    capabilities = sorted({cubin.capability for cubin in ask_nvcc(NVCC).cubins})
    fleet = fleet_of(*map(str, capabilities))
    if "baseline" in policy:
        policy = policy | {"baseline": str(capabilities[0])}
    plan = archgen.plan(fleet, nvcc=NVCC, cover=cover, **policy)
    # nvcc spends most of its time parsing cuda_runtime.h once for each target. Defining the header's guard
    # skips that, and the kernel spells out `__global__`, which the header would have defined.
    write(tmp_path, {"k.cu": "__attribute__((global)) void kernel(int *out) { *out = 1; }\n"})
    run(NVCC, *plan.nvcc_flags, "-D__CUDA_RUNTIME_H__", "--threads=2", "-fatbin", "k.cu", cwd=tmp_path)
    assert targets_in(tmp_path / "k.fatbin").split() == plan.targets
    report = archgen.check(tmp_path / "k.fatbin", fleet)
    assert report.ok
    if cover == "exact":
        assert {gpu.outcome for gpu in report.gpus} == {"exact"}


@pytest.mark.nvcc
def test_the_table_agrees_with_the_installed_nvcc():
    toolkit = ask_nvcc(NVCC)
    if toolkit.release not in releases():
        pytest.skip(f"CUDA {toolkit.release} is newer than the table")
    assert toolkit.cubins == known_toolkit(toolkit.release).cubins


@pytest.mark.parametrize(
    ("gpu", "driver", "warned"),
    [("V100", "590", 1), ("V100", "582.16", 0), ("RTX 5090", "535", 1), ("H100", "535", 0)],
)
def test_a_driver_that_cannot_run_its_gpu_is_pointed_out(gpu, driver, warned):
    assert len(archgen.plan(fleet_of(gpu, driver=driver), cuda="12.8").warnings) == warned
