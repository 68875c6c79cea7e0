import json

import jsonschema
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

import archgen
from archgen._fleet.file import FILE_KEYS, ROW_KEYS, FleetSettings
from archgen._fleet.hosts import count_hosts, expand, fold
from archgen._fleet.scan.update import KeptParts
from archgen._model.fleet import POLICY_CHOICES, Gpu, Policy
from archgen._model.versions import Capability, parse_driver
from archgen._render.fleet_text import fleet_text
from support import DATA, ROOT, write
from support.saved_forms import SAVED_FORMS

FORMAT_1 = (DATA / "fleet-format-1.yaml").read_text()
SCHEMA = json.loads((ROOT / "docs" / "fleet.schema.json").read_text())


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda text: archgen.load_fleet(write(tmp_path, {"f.yaml": text}).joinpath("f.yaml").name)


def meaning(fleet):
    rows = [
        (gpu.name, str(gpu.capability), gpu.count, gpu.hosts, str(gpu.driver), str(gpu.cuda_compat))
        for gpu in fleet.gpus
    ]
    return rows, fleet.policy


def test_format_1_opens_whole(load):
    """Users have stored files like this one. Never edit it; add another beside it."""
    assert meaning(load(FORMAT_1)) == (
        [
            ("T4", "7.5", 1, (), "570.80", "None"),
            ("8.9", "8.9", 1, (), "570.80", "None"),
            ("p5.48xlarge", "9.0", 1, (), "570.80", "None"),
            ("q6k", "7.5", 1, (), "570.80", "None"),
            ("H100", "9.0", 64, ("train-[01-08]",), "535.104.05", "12.8"),
            ("lab-board", "12.1", 1, ("bench", "spare[1-2]"), "580", "None"),
        ],
        Policy("fewest", "portable", "both", "allow", Capability(7, 5)),
    )


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_as_people_save_it(load, form):
    assert meaning(load(SAVED_FORMS[form](FORMAT_1))) == meaning(load(FORMAT_1))


def test_as_people_type_it(load):
    typed = "GPUs:\n- Name: \u201c\uff28100\u201d\n  Count: 1,024\n"
    typed += "  CUDA-Compat: 12,8\n  capability: 9\n  driver:\n-\nPolicy: {JIT: Allow}"
    clean = "gpus: [{name: H100, count: 1024, cuda_compat: 12.8}]\npolicy: {jit: allow}"
    assert meaning(load(typed)) == meaning(load(clean))


def test_anchors_and_merges(load):
    fleet = load(
        "gpus:\n- &a {name: A100, driver: 535, count: 2}\n"
        "- &b {<<: *a, name: H100}\n- {<<: [*b, *a], count: 3}"
    )
    assert [(gpu.name, gpu.count, str(gpu.driver)) for gpu in fleet.gpus] == [
        ("A100", 2, "535"),
        ("H100", 2, "535"),
        ("H100", 3, "535"),
    ]


def test_a_stated_capability_wins_with_a_warning(load):
    fleet = load("gpus:\n- {name: A100, capability: 8.6}\n- {name: Thor, capability: 10.1}")
    assert str(fleet.gpus[0].capability) == "8.6"
    assert fleet.warnings == ("f.yaml:2: A100 is 8.0 in the catalogue; using the stated capability, 8.6",)


BOMB = "gpus:\n- &m0 {name: T4}\n" + "".join(
    f"- &m{n + 1} {{<<: [{', '.join([f'*m{n}'] * 9)}]}}\n" for n in range(12)
)
ERRORS = {
    "": "f.yaml: the fleet has no GPUs",
    "gpus: []": "f.yaml:1: the fleet has no GPUs",
    "- T4": "f.yaml:1: this is not a fleet file",
    "gpus:\n- T4\n- H1000": "f.yaml:3: unknown GPU 'H1000'",
    "gpus:\n- RTX 6000": "f.yaml:2: 'RTX 6000' is ambiguous",
    "gpus: [8,6]": "f.yaml:1: unknown GPU '8'",
    "gpus: T4, A100": "several GPUs in one row",
    "gpus: [T4]\npolcy: {}": "f.yaml:2: unknown key 'polcy' in the fleet file\nhint: did you mean",
    "gpus:\n- name: T4\n  drivr: 1": "did you mean 'driver'?",
    "driver 470\ngpus: [T4]": "f.yaml:2: not valid YAML",
    "gpus: [T4]\nGPUS: [L4]": "f.yaml:2: 'GPUS' is repeated; it is also on line 1",
    "gpus:\n- name: T4\n  name: L4": "f.yaml:3: 'name' is repeated",
    "gpus: [T4]\npolicy:\n  cover: fewst": "f.yaml:3: 'fewst' is not a value of cover",
    "version: 2\nracks: []": "f.yaml:1: unknown format version '2'",
    "gpus: [{count: 2}]": "names no GPU",
    "gpus: [{name: [T4]}]": "name must be a single value",
    "gpus: [{name: T4, count: -1}]": "not a whole number",
    "gpus: [{name: x, capability: 12.10}]": "'12.10' is not a compute capability",
    "driver: 12.8\ngpus: [T4]": "f.yaml:1: '12.8' is not a driver version",
    "gpus:\n\t- T4": "indent with spaces",
    "gpus: [{name: T4, hosts: n[1-2]}]": "a host range needs quotes",
    "gpus: [{name: T4, hosts: n-[1-2]}]": "a host range needs quotes",
    "gpus:\n  T4: 4": "write a row as `- {name: T4, count: 4}`",
    "gpus: [GTX 750]": "used for several chips",
    f"gpus: [{'x' * 201}]": "longer than the limit",
    "gpus: [T4]\n---\ngpus: [L4]": "f.yaml:2: not valid YAML",
    "gpus: [T4]\n\x07": "f.yaml:2: it holds a control character",
    "gpus: [{name: T4, hosts: 'n[9-1]'}]": "not a host range",
    "gpus: [{name: T4, hosts: 'r[1-99999]n[1-99999]'}]": "limit of 100,000 hosts",
    "gpus: " + "[" * 200_000: "f.yaml:1: not valid YAML",
    "gpus:\n" + "- " * 200_000: "limit of 20",
    "gpus: [&a {<<: *a}]": "limit of 20",
    "gpus: [" + "A" * 5000 + "]": "limit of 200 characters",
    BOMB: "limit of 2,000,000 values",
    "#" * (17 << 20): "limit of 16 MiB",
    "PK\3\4\0\0\1\2": "not a text file",
}


@pytest.mark.slow
@pytest.mark.parametrize("text", ERRORS, ids=lambda text: repr(text[:30]))
def test_errors(load, text):
    with pytest.raises(archgen.ArchgenError) as caught:
        load(text)
    assert ERRORS[text] in str(caught.value)


@given(
    st.lists(st.sampled_from([*FORMAT_1.split(" "), "\n", "&a", "*a", "<<:", "!x", "? ", "|", "\u00b2"])).map(
        " ".join
    )
)
def test_scrambled_files_load_or_give_an_error_with_a_place(load, text):
    try:
        assert load(text).gpus
    except archgen.ArchgenError as error:
        assert error.place.startswith("f.yaml")


@pytest.mark.slow
@given(st.text(min_size=1, max_size=30).map(str.strip).filter(bool))
def test_any_name_survives_writing(load, name):
    gpu = Gpu(f"{name} x", Capability(8, 0), 3, ("a[1-2]", "b"), parse_driver("550.90"))
    aliases = {} if name == "<<" else {name: "T4"}
    (loaded,) = load(fleet_text([gpu], KeptParts(FleetSettings(policy={}, aliases=aliases)))).gpus
    assert loaded._replace(place="") == gpu._replace(hosts=("a[1-2],b",))


@given(st.sets(st.from_regex(r"[a-c]{1,2}-?[0-9]{0,3}(n[0-9]{1,2})?(\.lab)?", fullmatch=True), min_size=1))
def test_folded_hosts_unfold_to_the_same(hosts):
    folded = ",".join(fold(hosts))
    assert set(expand(folded)) == hosts
    assert count_hosts(folded) == len(hosts)


def test_the_schema_has_the_loader_s_keys_and_choices():
    jsonschema.Draft7Validator.check_schema(SCHEMA)
    policy = SCHEMA["properties"]["policy"]["properties"]
    assert tuple(SCHEMA["properties"]) == FILE_KEYS
    assert tuple(policy) == Policy._fields
    assert tuple(SCHEMA["definitions"]["row"]["properties"]) == ROW_KEYS
    assert {key: tuple(policy[key]["enum"]) for key in POLICY_CHOICES} == POLICY_CHOICES


@pytest.mark.parametrize(
    ("text", "valid"),
    [
        (FORMAT_1, True),
        ("gpus: [T4, 89, {capability: sm_90}, {name: 4090, count: 0}]", True),
        ("gpus: []", False),
        ("policy: {cover: exact}", False),
        ("gpus: [{count: 2}]", False),
        ("gpus: [{name: T4, count: -1}]", False),
        ("gpus: [{name: T4, colour: red}]", False),
        ("gpus: [{name: T4, capability: fast}]", False),
        ("gpus: [T4]\nversion: 2", False),
        ("gpus: [T4]\ndriver: latest", False),
        ("gpus: [T4]\ndriver: 12.8", False),
        ("gpus: [T4]\npolicy: {ptx: all}", False),
    ],
)
def test_the_schema_and_the_loader_agree(cli, tmp_path, text, valid):
    write(tmp_path, {"fleet.yaml": text})
    assert jsonschema.Draft7Validator(SCHEMA).is_valid(yaml.safe_load(text)) == valid
    assert (cli("plan", "--cuda", "12.9").code != 2) == valid
