import re
from dataclasses import dataclass

import pytest

import archgen
from archgen._model.code import Image, Kind, Role, numbered_target
from archgen._model.fleet import Gpu
from archgen._model.versions import parse_capability, parse_driver, parse_release
from archgen._rule import load
from archgen._rule.links import loading
from support import CASES, fleet_of, table, units_in, write
from support.packages import library

KINDS = {"sm": Kind.CUBIN, "compute": Kind.PTX, "lto": Kind.LTO, "tile": Kind.TILE, "unknown": Kind.UNKNOWN}


def images_of(targets, cuda=None, **packing):
    release = parse_release(cuda) if cuda else None
    images = []
    for name in targets.split():
        kind, number = name.split("_")
        images.append(Image(numbered_target(KINDS[kind], number), release, **packing))
    return tuple(images)


def answer(targets, capability, driver=None, compat=None, cuda=None, **packing):
    gpu = Gpu(
        "",
        parse_capability(capability),
        driver=parse_driver(driver) if driver else None,
        cuda_compat=parse_release(compat) if compat else None,
    )
    return load(images_of(targets, cuda, **packing), gpu)


@pytest.mark.parametrize("case", table(CASES / "outcomes.tsv"), ids=lambda case: case["file"])
def test_agrees_with_a_real_driver(case):
    fleet = fleet_of("H200", driver="580.178.04")
    path = str(CASES / case["file"])
    report = archgen.check(path, fleet)
    assert report.gpus[0].outcome == case["outcome"]
    assert bool(report) == bool(report.gpus[0]) == (case["outcome"] == "exact")

    (unit,) = units_in(path)
    chosen = load(unit.images, fleet.gpus[0]).image
    ran = case["cuda_arch_that_ran"]
    if case["outcome"] == "jit":
        assert chosen.target.number == re.sub("0(a?)$", r"\1", ran)
    elif case["outcome"] == "exact":
        assert (chosen.target.suffix == "a") == ran.endswith("a")
    elif case["driver_error"] == "222":
        assert chosen.target.kind is Kind.PTX


@pytest.mark.parametrize(("driver", "level"), [("580.178.04", "13.0"), ("595.45.04", "13.2")])
def test_agrees_with_what_real_drivers_choose_on_every_capability(driver, level):
    cases = table(CASES.with_name("driver-choices") / f"{driver}.tsv")
    assert len(cases) > 1_700
    for case in cases:
        images = images_of(case["images"].replace("+", " "))
        gpu = Gpu("", parse_capability(case["capability"]), cuda_compat=parse_release(level))
        loaded = load(images, gpu)
        linked = load(images, gpu, by_linker=True)
        # Asked about a GPU that is not there, the loader shows that it took a cubin, but not which.
        assert ("cubin" if loaded.chose(Kind.CUBIN) else name_of(loaded.image)) == case["loader"], case
        assert name_of(linked.image) == case["linker"], case


def name_of(image):
    return str(image.target) if image else "none"


def test_a_newer_driver_s_tolerance_of_tegra_cubins_is_never_relied_on(cli, tmp_path):
    assert answer("sm_87", "8.9", driver="595").outcome == "compatible"
    assert answer("sm_87", "8.9", driver="590").outcome == "fails"
    fleet = ("--gpu", "Jetson Orin", "--gpu", "L4", "--driver", "595.78")
    plan = cli("flags", *fleet, "--cuda", "13.2", "--cover", "fewest", "--ptx", "none", "--format", "cmake")
    assert plan.out.strip() == "87-real;89-real"

    write(tmp_path, {"k.so": library("sm_75 sm_86 sm_87")})
    cli("prune", "k.so", "--in-place", "--gpu", "L4", "--driver", "595")
    assert cli("check", "k.so", "--gpu", "L4", "--driver", "580").code == 0


@pytest.mark.parametrize(
    ("targets", "capability", "outcome", "chosen"),
    [
        ("sm_80 sm_86 compute_89", "8.9", "compatible", "sm_86"),
        ("sm_86", "8.0", "fails", None),
        ("sm_100a", "10.3", "fails", None),
        ("compute_90a", "10.0", "fails", None),
        ("sm_100f", "10.7", "compatible", "sm_100f"),
        ("sm_103f", "10.0", "fails", None),
        ("sm_120f sm_120a", "12.1", "compatible", "sm_120f"),
        ("compute_100f", "10.3", "jit", "compute_100f"),
        ("compute_100f", "12.0", "fails", None),
        ("compute_100f", "11.0", "fails", None),
        ("sm_87", "8.9", "fails", None),
        ("sm_101", "10.3", "fails", None),
        ("sm_100", "10.1", "fails", None),
        ("sm_50 sm_52", "5.3", "fails", None),
        ("sm_80 compute_80", "8.7", "jit", "compute_80"),
        ("sm_101", "11.0", "exact", "sm_101"),
        ("sm_110", "10.1", "exact", "sm_110"),
        ("sm_130", "13.2", "compatible", "sm_130"),
    ],
)
def test_families_and_tegra(targets, capability, outcome, chosen):
    result = answer(targets, capability)
    assert result.outcome == outcome
    assert (str(result.image.target) if result.image else None) == chosen


@pytest.mark.parametrize(
    ("targets", "capability", "settings", "outcome"),
    [
        ("sm_80", "8.0", {"cuda": "12.9", "driver": "525.60.13"}, "exact"),
        ("sm_80", "8.0", {"cuda": "12.0", "driver": "525.60.11"}, "fails"),
        ("sm_80", "8.0", {"cuda": "12.0", "driver": "525"}, "exact"),
        ("sm_80", "8.0", {"cuda": "11.8", "driver": "450.51.06"}, "fails"),
        ("sm_80", "8.0", {"cuda": "11.0", "driver": "450.51.06"}, "exact"),
        ("sm_70", "7.0", {"cuda": "10.2", "driver": "418.87"}, "fails"),
        ("sm_80", "8.0", {"cuda": "13.0", "driver": "575.57.08"}, "fails"),
        ("sm_80", "8.0", {"cuda": "13.0", "driver": "535.104.05", "compat": "13.0"}, "exact"),
        ("sm_80", "8.0", {"cuda": "13.0", "driver": "535.104.05", "compat": "12.8"}, "fails"),
        ("sm_80", "8.0", {"cuda": "13.0", "driver": "580", "compat": "12.8"}, "exact"),
        ("compute_80", "9.0", {"cuda": "12.8", "driver": "570.124.06"}, "jit"),
        ("compute_80", "9.0", {"cuda": "12.8", "driver": "565.57.01"}, "fails"),
        ("compute_80", "9.0", {"cuda": "12.4", "driver": "550.40.07"}, "fails"),
        ("compute_80", "9.0", {"cuda": "11.8", "driver": "520.06"}, "jit"),  # Windows
        ("sm_80", "8.0", {"cuda": "12.8", "driver": "535.104.05", "zstd": True}, "fails"),
        ("sm_80", "8.0", {"cuda": "12.8", "driver": "550", "zstd": True}, "exact"),
        ("sm_80", "8.0", {"cuda": "13.5", "driver": "615", "grouped": True}, "exact"),
        ("sm_80", "8.0", {"cuda": "13.9", "driver": "580"}, "exact"),
        ("sm_80", "8.0", {"cuda": "14.0", "driver": "620"}, "fails"),
        ("sm_80", "8.0", {"cuda": "14.0", "driver": "700"}, "unknown"),
        ("sm_80", "8.0", {"cuda": "14.0", "driver": "700", "compat": "14.0"}, "exact"),
        ("sm_80", "8.7", {"driver": "595.78"}, "compatible"),
        ("sm_80", "8.7", {"driver": "580.00"}, "fails"),
        ("sm_87", "8.7", {"cuda": "12.6", "driver": "540.4.0", "zstd": True}, "exact"),
        ("compute_87", "8.7", {"cuda": "12.6", "driver": "540.4.0"}, "jit"),
        ("sm_87", "8.7", {"cuda": "13.0", "driver": "540.4.0"}, "fails"),
        ("compute_110", "11.0", {"cuda": "13.0", "driver": "580.00"}, "jit"),
        ("sm_101", "11.0", {"cuda": "12.9", "driver": "580.00"}, "fails"),
    ],
)
def test_driver_floors(targets, capability, settings, outcome):
    assert answer(targets, capability, **settings).outcome == outcome


@pytest.mark.parametrize(
    ("targets", "chosen"),
    [
        ("sm_100f sm_100a", "sm_100a"),
        ("sm_100a sm_100f", "sm_100a"),
        ("compute_100f compute_100a", "compute_100a"),
        ("compute_100 compute_100f", "compute_100f"),
    ],
)
def test_the_most_specific_image_is_preferred(targets, chosen):
    assert str(answer(targets, "10.0").image.target) == chosen


@pytest.mark.parametrize(
    ("driver", "outcome", "chosen"),
    [
        ("580", "compatible", "sm_80"),
        ("590", "compatible", "sm_80"),
        ("595", "exact", "sm_86"),
        (None, "exact", "sm_86"),
    ],
)
def test_an_old_driver_does_not_look_inside_a_concat_group(driver, outcome, chosen):
    images = images_of("sm_80") + images_of("sm_86", grouped=True)
    result = load(images, fleet_of("A10", driver=driver).gpus[0])
    assert result.outcome == outcome
    assert str(result.image.target) == chosen


@pytest.mark.parametrize(
    ("targets", "settings", "outcome", "cause"),
    [
        ("", {}, "fails", "emptied"),
        ("lto_90", {}, "fails", "lto-only"),
        ("lto_90 sm_80", {}, "fails", "no-image"),
        ("tile_90", {}, "unknown", "unknown-image"),
        ("tile_90 compute_80", {}, "jit", "needs-jit"),
        ("unknown_90 compute_80", {}, "unknown", "unknown-image"),
        ("unknown_90 tile_90 sm_90", {}, "exact", ""),
        ("sm_90", {"cuda": "13.0", "driver": "535", "zstd": True}, "fails", "cuda-too-new"),
        ("sm_90", {"cuda": "12.8", "driver": "535", "zstd": True}, "fails", "zstd-too-new"),
        ("sm_90", {"cuda": "13.5", "driver": "535", "grouped": True}, "fails", "concat-too-new"),
        ("compute_90", {"cuda": "12.8", "driver": "535", "zstd": True}, "fails", "ptx-too-new"),
    ],
)
def test_the_cause_is_the_greatest_obstacle(targets, settings, outcome, cause):
    result = answer(targets, "9.0", **settings)
    assert result.outcome == outcome
    assert result.cause == cause


@dataclass(eq=False)
class MadeUpUnit:
    role: Role
    images: tuple[Image, ...]
    hollow: bool

    @classmethod
    def of(cls, text):
        """`rdc sm_80`, `link sm_80` or `plain sm_80`; a `stub` is a link whose cubins are empty."""
        word, targets = text.split(maxsplit=1)
        role = {"rdc": Role.RELOCATABLE, "plain": Role.PLAIN}.get(word, Role.LINK)
        return cls(role=role, images=images_of(targets, "12.8"), hollow=word == "stub")

    def is_empty(self, only=None):
        return self.hollow


@pytest.mark.parametrize(
    ("units", "deciding", "late"),
    [
        ("rdc sm_86, link sm_86", "exact exact", False),
        ("rdc sm_86", "exact", False),
        ("rdc sm_80 compute_86, link sm_75", "jit -", False),
        ("rdc sm_80 compute_86, link sm_80", "compatible compatible", False),
        ("rdc sm_80 compute_80, link sm_75", "compatible -", True),
        ("rdc sm_75 sm_86, link sm_75", "exact -", True),
        ("rdc sm_86, stub sm_75", "exact -", True),
        ("rdc sm_86, stub sm_86", "exact -", False),
        ("rdc sm_86, link sm_86, stub sm_75", "exact exact -", False),
        ("rdc sm_86, link sm_86, link sm_75", "exact exact -", True),
        ("rdc sm_75, stub sm_86", "fails -", False),
        ("rdc sm_75, link sm_75", "fails -", False),
        ("rdc sm_86, rdc sm_75, link sm_86", "exact fails exact", False),
        ("rdc sm_86, plain compute_80, link sm_86", "exact jit exact", False),
        ("rdc compute_80, link sm_80", "- compatible", False),
        ("rdc compute_86, link sm_80", "jit compatible", False),
        ("rdc compute_80, stub sm_86", "jit -", False),
        ("rdc compute_80, link sm_86, stub sm_75", "jit exact -", False),
        ("rdc sm_86, rdc lto_80, link sm_86", "exact - exact", False),
        ("rdc lto_80, link sm_86, stub sm_75", "- exact -", False),
        ("rdc lto_80, link sm_86, link sm_75", "fails exact -", False),
        ("rdc lto_80, link sm_75", "fails -", False),
        ("rdc lto_80", "unknown", False),
        ("rdc lto_90", "fails", False),
        ("rdc lto_80 compute_80", "jit", False),
    ],
)
def test_which_units_decide_beside_a_device_link(units, deciding, late):
    units = [MadeUpUnit.of(text) for text in units.split(", ")]
    result = loading(units, fleet_of("A10").gpus[0])
    outcomes = " ".join(result.loads[unit].outcome if unit in result.loads else "-" for unit in units)
    assert outcomes == deciding
    assert result.links_at_load == late


def test_a_device_link_that_is_too_new_for_the_driver_fails_whatever_it_linked():
    old = MadeUpUnit(role=Role.RELOCATABLE, images=images_of("sm_86", "11.8"), hollow=False)
    link = MadeUpUnit.of("link sm_86")
    loads = loading([old, link], fleet_of("A10", driver="470").gpus[0]).loads
    assert loads[old].outcome == "exact"
    assert loads[link].cause == "cuda-too-new"
