import pytest
from hypothesis import given
from hypothesis import strategies as st

import archgen
from archgen._catalog.target_lists import parse_list
from support import fleet_of


@pytest.mark.parametrize(
    ("text", "targets"),
    [
        ("-gencode arch=compute_80,code=sm_80 -gencode=arch=compute_90,code=compute_90", "sm_80 compute_90"),
        ("--generate-code=arch=compute_80,code=[sm_86,compute_80]", "sm_86 compute_80"),
        (r"-gencode arch=compute_80,code=\"sm_80,compute_80\"", "sm_80 compute_80"),
        ("-gencode code=sm_103,arch=compute_100f", "sm_103f"),
        ("-arch=sm_80", "sm_80 compute_80"),
        ("-arch sm_75 --gpu-architecture sm_90a", "sm_90a compute_90 compute_90a"),
        ("-arch=compute_80 -code=sm_80,sm_86", "sm_80 sm_86"),
        ("compute_90 sm_80,sm_80", "sm_80 compute_90"),
        ("80-real;90;90a-virtual", "sm_80 sm_90 compute_90 compute_90a"),
        ("8.0;8.6 9.0+PTX", "sm_80 sm_86 sm_90 compute_90"),
        ('"9.0a;12.0f"', "sm_90a sm_120f"),
        ("Ampere;Volta+Tegra", "sm_72 sm_80 sm_86 compute_86"),
        ("['sm_80', 'sm_100', 'compute_90']\n", "sm_80 sm_100 compute_90"),
    ],
)
def test_each_spelling(text, targets):
    assert " ".join(map(str, parse_list(text))) == targets


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("native", "cannot be judged"),
        ("80;all-major", "cannot be judged"),
        ("-arch=all -gencode arch=compute_80,code=sm_80", "cannot be judged"),
        (" ; []", "is empty"),
        ("8,6", "'8' is not an architecture"),
        ("80-reel", "'80-reel' is not an architecture"),
        ("750", "'750' is not an architecture"),
        ("ampere", "did you mean 'Ampere'"),
        ("-gencode", "not a value of -gencode"),
        ("-gencode arch=sm_80,code=sm_80", "write compute_80 there"),
        ("-code=sm_80", "without -arch"),
        ("-arch=80", "not one of nvcc's targets"),
    ],
)
def test_what_is_not_a_list_is_refused(text, words):
    with pytest.raises(archgen.ArchgenError, match=words):
        parse_list(text)


@given(st.lists(st.sampled_from(["T4", "A100", "L4", "H100", "B200", "RTX 5090"]), min_size=1), st.booleans())
def test_a_plan_reads_back_from_each_of_its_spellings(gpus, specific):
    plan = archgen.plan(fleet_of(*gpus), cuda="13.0", features="specific" if specific else None)
    spellings = (" ".join(plan.nvcc_flags), plan.cmake_architectures, plan.torch_arch_list, str(plan.targets))
    assert [list(map(str, parse_list(text))) for text in spellings] == [plan.targets] * 4
