import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from archgen import ArchgenError
from archgen._catalog.architectures import architectures
from archgen._catalog.gpus import find, identify, model_of_pci_id
from archgen._catalog.tables import rows
from archgen._catalog.toolkits import known_toolkit, release_of_ptx
from archgen._model.versions import capability_in, parse_driver, parse_release
from support import DATA, table

MORE_NAMES = {
    "Tesla K40c": "3.5",
    "GTX 960 Mobile": "5.0",
    "GTX 780 Laptop": "3.0",
    "GTX 1060 Mobile": "6.1",
    "GTX Titan Xp": "6.1",
    "GTX Titan X Pascal": "6.1",
    "NVIDIA Jetson Orin Nano Engineering Reference Developer Kit Super": "8.7",
    "GeForce GTX TITAN X": "5.2",
    "TITAN X (Pascal)": "6.1",
    "titan x maxwell": "5.2",
    "NVIDIA RTX A1000 6GB Laptop GPU": "8.6",
    "rtx2050": "8.6",
    "NVIDIA GeForce RTX 3050 Ti Laptop GPU": "8.6",
    "rtx3080ti": "8.6",
    "3090": "8.6",
    "RTX4090D": "8.9",
    "a6000": "8.6",
    "NVIDIA B300X-269C": "10.3",
    "B300X-7-269C": "10.3",
    "RTXPRO6000BSE": "12.0",
    "L40-48Q": "8.9",
    "GRID T4-16Q": "7.5",
    "GRID RTX6000-24Q": "7.5",
    "NVIDIA A100-4-20C": "8.0",
    "NVIDIA-A100-SXM4-40GB-MIG-1g.5gb-SHARED": "8.0",
    "NVIDIA H100 80GB HBM3 MIG 1g.10gb+me": "9.0",
    "nvidia-tesla-a100": "8.0",
    "Tesla V100-DGXS-32GB": "7.0",
    "v100_32": "7.0",
    "a10080gb": "8.0",
    "H-100": "9.0",
    "NVIDIA H20-3e": "9.0",
    "Orin (nvgpu)": "8.7",
    "NVIDIA Jetson AGX Orin Developer Kit": "8.7",
    "Jetson Orin Nano": "8.7",
    "Jetson Nano": "5.3",
    "Jetson Nano 4GB": "5.3",
    "Jetson Nano 8GB": "8.7",
    "NVIDIA DGX Display": "7.5",
    "Xavier": "7.2",
    "NVIDIA Tegra X1": "5.3",
    "DGX Spark": "12.1",
    "Rubin": "10.7",
    "Tesla PG500-216": "7.0",
    "L20X": "9.0",
    "Quadro T600": "7.5",
    "GRID M40": "5.0",
    "M40": "5.2",
    "GH100 [H100 SXM5 80GB]": "9.0",
    "AD102GL": "8.9",
    "GK107 [GeForce GT 1030]": "3.0",
    "NVIDIA A100-SXM...": "8.0",
    "NVIDIA RTX 5000 Ada Gene...": "8.9",
    "g5.xlarge": "8.6",
    "g5g.xlarge": "7.5",
    "g4dn.12xlarge": "7.5",
    "g4-standard-48": "12.0",
    "p5.48xlarge": "9.0",
    "ml.p4d.24xlarge": "8.0",
    "a3-ultragpu-8g": "9.0",
    "Standard_NC24ads_A100_v4": "8.0",
    "ND H100 v5": "9.0",
    "8.9": "8.9",
    "89": "8.9",
    "sm_89": "8.9",
    "SM_120": "12.0",
    "13.1": "13.1",
}
LABELLED = {row["name"]: row["capability"] for row in table(DATA / "gpu-names.tsv")}
CLEAR = {
    name: capability for name, capability in (LABELLED | MORE_NAMES).items() if capability != "ambiguous"
}


@pytest.mark.slow
@pytest.mark.parametrize(("name", "capability"), CLEAR.items())
def test_names_resolve_in_any_case(name, capability):
    assert {str(identify(spelling).capability) for spelling in (name, name.upper(), name.lower())} == {
        capability
    }


@pytest.mark.parametrize(
    "name",
    [
        *(name for name, capability in LABELLED.items() if capability == "ambiguous"),
        *(
            "Ampere",
            "Blackwell",
            "RTX PRO",
            "TITAN",
            "Display GPU",
            "RTX 4000",
            "GT 730",
            "Jetson",
            "Tesla",
            "1g.10gb",
            "gpu",
            "",
        ),
        *(
            "A1000000",
            "A100 Ultra",
            "H1000",
            "RTX A100",
            "Intel Arc A40",
            "AMD Radeon Pro V100",
            "8",
            "12.10",
        ),
        *("DGX Blackwell", "Tesla 2050", "Quadro T4000"),
        *("g4ad.xlarge", "Standard_NV4as_v4", "Standard_A10", "t4g.medium", "m5.large", "sm_90a"),
        *("NVIDIA GeForce RTX 3050 ...", "NVIDIA A10...", "NVIDIA GeForce ..."),
    ],
)
def test_no_answer_is_better_than_a_guess(name):
    with pytest.raises(ArchgenError, match=r"ambiguous|unknown"):
        identify(name)


def test_errors_list_candidates_and_near_misses():
    with pytest.raises(
        ArchgenError, match=r"Quadro RTX 6000 \(7.5\).*6000 Ada \(8.9\).*PRO 6000 Blackwell \(12.0\)"
    ):
        identify("RTX 6000")
    with pytest.raises(ArchgenError, match=r"did you mean.*H100.*capability: X.Y"):
        identify("H1000")


def test_every_row_finds_itself_unless_its_name_is_shared():
    capabilities = {}
    for name, capability, *_ in rows("gpus"):
        capabilities.setdefault(name, set()).add(capability)
    for name, known in capabilities.items():
        model = find(name)
        if len(known) == 1:
            assert model.name == name
            assert {str(model.capability)} == known
        else:
            assert model is None


def test_tables_agree_with_each_other():
    assert {capability_in(row[1]) for row in rows("gpus") + rows("chips")} <= architectures().keys()
    for _, model, example, *_ in rows("instances"):
        assert identify(example).name == model
    for name, ids in rows("pci"):
        assert model_of_pci_id(ids.split()[0]).name == name


@given(
    st.sampled_from([name for name in CLEAR if re.fullmatch(r"NVIDIA [\w ]+", name)]), st.sampled_from("-_")
)
def test_separators_do_not_matter(name, separator):
    assert identify(name.replace(" ", separator)) == identify(name)


@pytest.mark.parametrize("measured", table(DATA / "toolkits.tsv"), ids=lambda row: row["toolkit"])
def test_toolkits_match_what_really_compiled(measured):
    release = parse_release(measured["toolkit"])
    assert {cubin.number for cubin in known_toolkit(release).cubins} == set(
        measured["targets_that_compile"].split()
    )
    first_to_read_it = (12, 5) if release == (12, 6) else release
    assert release_of_ptx(*map(int, measured["ptx_isa"].split("."))) == first_to_read_it


def test_ptx_newer_than_the_table_is_never_taken_for_older():
    assert release_of_ptx(9, 7) == (13, 7)
    assert release_of_ptx(10, 1) == (14, 1)


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("550.90", "550.90"),
        ("550.9", "550.90"),
        ("550,90", "550.90"),
        ("R570", "570"),
        ("32.0.15.6094", "560.94"),
    ],
)
def test_drivers_as_people_write_them(typed, meant):
    assert parse_driver(typed) == parse_driver(meant)
    assert str(parse_driver(typed)) == meant


@pytest.mark.parametrize(
    ("sizes", "model"),
    [
        ("nc8ads_a10_v4 nc16ads_a10_v4 nc32ads_a10_v4", "A10"),
        ("nd96ams_v4 nd96ams_a100_v4 nd96ams_a100_flex_v4 nd96amsf_a100_v4 nd96amsrf_a100_v4", "A100"),
        ("nd96is_noib_h100_v5 nd96is_flex_h100_v5 nd96isf_h100_v5 nd96isrf_h100_v5", "H100"),
        ("nd96is_h200_v5 nd96isf_h200_v5 nd96isrf_h200_v5", "H200"),
    ],
)
def test_azure_s_rarer_sizes(sizes, model):
    assert {identify(f"Standard_{size}").name for size in sizes.split()} == {model}
