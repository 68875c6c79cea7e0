import shutil
import sys

import pytest

from archgen._base.files import shipped_folder
from support import CASES, run, targets_in, write
from support.cuda import NVCC, compile_object, kernel_source
from support.docs import recipes

pytestmark = pytest.mark.nvcc

MODULE = shipped_folder("cmake")
BASIC, PER_TARGET = recipes("docs/cmake.md", "cmake")[:2]
HEAD = "cmake_minimum_required(VERSION 3.20)\nproject(p LANGUAGES CXX CUDA)\n"
A100 = "sm_80 compute_80"
BOTH = "sm_80 sm_90 compute_90"


@pytest.fixture(scope="module")
def oldest_cmake(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cmake")
    pip_install = (sys.executable, "-m", "pip", "install", "-q")
    run(*pip_install, "--target", folder, "cmake==3.20.5")
    return folder / "cmake" / "data" / "bin" / "cmake"


@pytest.fixture(params=["oldest", "newest"])
def project(request, tmp_path):
    return Project(
        tmp_path, request.getfixturevalue("oldest_cmake") if request.param == "oldest" else "cmake"
    )


@pytest.fixture
def newest(tmp_path):
    return Project(tmp_path, "cmake")


class Project:
    def __init__(self, folder, cmake):
        self.top = folder
        self.source = folder / "the source"
        self.binary = folder / "the build"
        self.cmake = cmake
        sources = {f"{name}.cu": kernel_source(name) for name in ("kernels", "hopper", "other")}
        write(self.source, sources | {"fleet.yaml": "gpus: [A100]"})

    def edit(self, lists=None, fleet=None):
        if lists:
            write(self.source, {"CMakeLists.txt": lists})
        if fleet:
            write(self.source, {"fleet.yaml": fleet})
        return self

    def configure(self, *arguments, generator="Ninja", **options):
        settings = (f"-DCMAKE_MODULE_PATH={MODULE}", f"-DCMAKE_CUDA_COMPILER={NVCC}", "-G", generator)
        folders = ("-S", self.source, "-B", self.binary)
        return run(self.cmake, *folders, *settings, *arguments, cwd=self.top, **options)

    def build(self, *arguments, **options):
        return run(self.cmake, "--build", self.binary, *arguments, **options)

    def targets(self, name):
        return targets_in(self.binary / name)


@pytest.mark.parametrize("generator", ["Unix Makefiles", "Ninja"])
def test_a_build_follows_the_fleet(project, generator):
    assert str(project.source / "fleet.yaml") in project.edit(BASIC).configure(generator=generator)
    project.build()
    assert project.targets("libext.so") == A100
    built = (project.binary / "libext.so").stat().st_mtime_ns

    assert "Checking" not in project.build()
    project.edit(fleet="gpus: [A100, A30]").build()
    assert (project.binary / "libext.so").stat().st_mtime_ns == built

    project.edit(fleet="gpus: [A100, H100]").build()
    assert project.targets("libext.so") == BOTH

    project.edit(BASIC + "set_property(TARGET ext PROPERTY CUDA_ARCHITECTURES 80)")
    for arguments in ((), ("--target", "ext")):
        assert "H100 (9.0)  jit" in project.build(*arguments, expect="failure")

    # The stale target passes for a smaller fleet, and fails again when that grows, with nothing to relink.
    project.edit(fleet="gpus: [A100]").build()
    assert "H100 (9.0)  jit" in project.edit(fleet="gpus: [A100, H100]").build(expect="failure")
    assert "unknown GPU 'oops'" in project.edit(fleet="gpus: [oops]").build(expect="failure")


def test_per_target_lists_are_honoured_inside_the_library_that_links_them(project):
    project.edit(HEAD + "include(Archgen)\n" + PER_TARGET, "gpus: [A100, H100]")
    write(
        project.source,
        {"kernels.cu": kernel_source("kernels") + 'extern "C" int hopper(int *); auto use = hopper;'},
    )
    project.configure()
    assert "Ignored" in project.build()
    assert project.targets("libhopper.a") == "sm_90a"
    project.edit(
        HEAD
        + "include(Archgen)\n"
        + PER_TARGET
        + "set_property(TARGET hopper PROPERTY CUDA_ARCHITECTURES 80)"
    )
    assert "hopper.cu" in project.build(expect="failure")


def test_earlier_targets_separable_code_and_find_package(project):
    lists = """
        add_library(separable STATIC other.cu)
        set_target_properties(separable PROPERTIES CUDA_SEPARABLE_COMPILATION ON POSITION_INDEPENDENT_CODE ON)
        add_library(early SHARED kernels.cu)
        target_link_libraries(early PRIVATE separable -uother)
        add_library(objects OBJECT hopper.cu)
        find_package(Archgen CONFIG REQUIRED)
        archgen_set_architectures(FLEET fleet.yaml PTX none)
        archgen_verify(early objects)
    """
    project.edit(HEAD + lists, "gpus: [A100, H100]").configure(f"-DArchgen_DIR={MODULE}")
    assert "links the relocatable code" not in project.build()
    assert project.targets("libearly.so") == "sm_80 sm_90"


def test_each_plan_keeps_its_own_targets(project):
    lists = """include(Archgen)
        add_subdirectory(edge)
        add_subdirectory(early)
        archgen_set_architectures(FLEET fleet.yaml)
        archgen_set_architectures(TARGETS early ONLY ">=9")
        add_library(first STATIC kernels.cu)
        archgen_set_architectures(ONLY ">=9" FEATURES specific)
        add_library(second STATIC kernels.cu)
        archgen_verify(first second deep)
    """
    files = {
        "edge/CMakeLists.txt": "archgen_set_architectures()\nadd_subdirectory(deep)",
        "edge/fleet.yaml": "gpus: [L4]",
        "edge/deep/CMakeLists.txt": "add_library(deep STATIC ../../other.cu)",
        "early/CMakeLists.txt": "add_library(early STATIC ../other.cu)\narchgen_verify(early)",
    }
    write(project.source, files)
    project.edit(HEAD + lists, "gpus: [A100, H100]").configure()
    project.build()
    built = [
        project.targets(name)
        for name in ("libfirst.a", "libsecond.a", "edge/deep/libdeep.a", "early/libearly.a")
    ]
    assert built == [BOTH, "sm_90a", "sm_89 compute_89", "sm_90 compute_90"]


def test_a_target_that_slips_off_the_plan_is_named(newest):
    write(
        newest.source,
        {"sub/CMakeLists.txt": "set(CMAKE_CUDA_ARCHITECTURES 75)\nadd_library(rogue ../other.cu)"},
    )
    assert "rogue is built for '75'" in newest.edit(BASIC + "add_subdirectory(sub)").configure()


def test_an_excused_source_name_does_not_cover_a_stranger(newest):
    (newest.source / "old").mkdir()
    stranger = compile_object(newest.source / "old", "hopper", "75", source=kernel_source("stranger"))
    lists = PER_TARGET.replace("PRIVATE hopper", f'PRIVATE $<BUILD_INTERFACE:hopper> -uhopper "{stranger}"')
    newest.edit(HEAD + "include(Archgen)\n" + lists, "gpus: [A100, H100]").configure()
    assert "rename that library's source" in " ".join(newest.build(expect="failure").split())


def test_someone_else_s_project(project):
    lists = 'set(CMAKE_CUDA_ARCHITECTURES 75)\nset(CMAKE_CUDA_FLAGS "-O2 -arch=sm_86")\nadd_subdirectory(sub)'
    theirs = (
        "add_library(theirs STATIC ../kernels.cu)\nset_property(TARGET theirs PROPERTY CUDA_ARCHITECTURES 89)"
    )
    write(project.source, {"sub/CMakeLists.txt": theirs})
    project.edit(HEAD + lists).configure(f"-DCMAKE_PROJECT_INCLUDE={MODULE}/ArchgenProject.cmake")
    project.build()
    assert project.targets("sub/libtheirs.a") == A100


def test_a_takeover_keeps_what_each_target_needs(newest):
    lists = """
        add_library(hopper OBJECT hopper.cu)
        set_property(TARGET hopper PROPERTY CUDA_ARCHITECTURES 90a-real)
        add_library(like_ggml OBJECT kernels.cu)
        set_property(TARGET like_ggml PROPERTY CUDA_ARCHITECTURES 80-virtual 86-real 120a-real)
        add_library(by_option OBJECT other.cu)
        target_compile_options(by_option PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:SHELL:-arch sm_90a>")
        add_library(by_source OBJECT own.cu)
        set_property(SOURCE own.cu PROPERTY COMPILE_OPTIONS -gencode=arch=compute_90a,code=sm_90a)
        set_property(TARGET by_option by_source PROPERTY CUDA_ARCHITECTURES OFF)
        add_subdirectory(sub)
        foreach(name IN ITEMS hopper like_ggml by_option by_source by_flags)
          string(APPEND lists "$<TARGET_PROPERTY:${name},CUDA_ARCHITECTURES>\\n")
        endforeach()
        file(GENERATE OUTPUT lists.txt CONTENT "${lists}")
    """
    by_flags = """
        set(CMAKE_CUDA_ARCHITECTURES OFF)
        string(APPEND CMAKE_CUDA_FLAGS " -gencode arch=compute_120f,code=[sm_120f,compute_120f]")
        add_library(by_flags OBJECT ../other.cu)
    """
    write(newest.source, {"sub/CMakeLists.txt": by_flags, "own.cu": ""})
    newest.edit(HEAD + lists, "gpus: [T4, H100, RTX 5090]")

    def taken_over(*options):
        output = newest.configure(f"-DCMAKE_PROJECT_INCLUDE={MODULE}/ArchgenProject.cmake", *options)
        return " ".join(output.split()), (newest.binary / "lists.txt").read_text().split()

    output, given = taken_over()
    assert given == ["90a-real", "90-real;120a-real;90-virtual", "90a-real;90-virtual", "OFF", "120f-real"]
    assert "like_ggml will not serve T4 (7.5)" in output
    assert "by_source chooses architectures source by source" in output
    assert taken_over("-DARCHGEN_WIDEN=ON")[1][:2] == ["90a-real", "75-real;90-real;120a-real;90-virtual"]


def test_a_takeover_of_kokkos_points_to_its_format(newest):
    lists = "cmake_minimum_required(VERSION 3.20)\nproject(p NONE)"
    options = (f"-DCMAKE_PROJECT_INCLUDE={MODULE}/ArchgenProject.cmake", "-DKokkos_ENABLE_CUDA=ON")
    assert "flags --format kokkos" in " ".join(
        newest.edit(lists).configure(*options, expect="failure").split()
    )


@pytest.mark.parametrize(("processor", "passes"), [("AMD64", True), ("ppc64le", False)])
def test_verify_judges_the_rows_for_the_build_s_cpu(newest, processor, passes):
    lists = f"""cmake_minimum_required(VERSION 3.20)
        project(p NONE)
        set(CMAKE_SYSTEM_PROCESSOR {processor})
        add_library(ready STATIC IMPORTED GLOBAL)
        set_property(TARGET ready PROPERTY IMPORTED_LOCATION "{CASES / "sass80.fatbin"}")
        include(Archgen)
        archgen_verify(ready)
    """
    newest.edit(lists, "gpus: [{name: A100, cpu: x86_64}, {name: GH200, cpu: aarch64}]").configure()
    output = newest.build(expect=0 if passes else "failure")
    assert ("left out GH200" in output) == passes


@pytest.mark.parametrize("order", [1, -1], ids=["Torch first", "Torch last"])
def test_a_package_that_takes_over_as_torch_does(newest, order):
    """A stand-in for what find_package(Torch) does. The GPU tests use the real one."""
    like_torch = """
        macro(torch_cuda_get_nvcc_gencode_flag)
        endmacro()
        set(CMAKE_CUDA_ARCHITECTURES OFF)
        string(APPEND CMAKE_CUDA_FLAGS " -gencode arch=compute_75,code=sm_75 -DONNX_NAMESPACE=x")
    """
    ours = "include(Archgen)\narchgen_set_architectures()\n"
    tail = 'add_library(ext SHARED kernels.cu)\nmessage("torch list ${TORCH_CUDA_ARCH_LIST}")'
    assert "torch list 8.0+PTX" in newest.edit(HEAD + "".join([like_torch, ours][::order]) + tail).configure()
    newest.build()
    assert newest.targets("libext.so") == A100


def test_what_wins(newest):
    write(newest.top, {"env.yaml": "gpus: [L4]", "fleet.yaml": "gpus: [H100]"})
    newest.edit(BASIC)
    output = newest.configure(env={"ARCHGEN_FLEET": "env.yaml", "CUDAARCHS": "86"})
    assert "89-real;89-virtual, from" in output
    assert "the fleet wins over CUDAARCHS=86" in output
    output = newest.configure(
        "-DARCHGEN_FLEET=fleet.yaml", "-DCMAKE_CUDA_ARCHITECTURES=75", env={"ARCHGEN_FLEET": "env.yaml"}
    )
    assert "90-real;90-virtual, from" in output
    assert "wins over CMAKE_CUDA_ARCHITECTURES=75" in output

    write(newest.top, {"fleet.yaml": "gpus: [A100, H100]"})
    newest.build()  # runs CMake again, from another folder
    assert newest.targets("libext.so") == BOTH
    assert "turned off" in newest.configure("-DARCHGEN_DISABLE=ON")
    newest.build()
    assert newest.targets("libext.so") == "sm_75 compute_75"


def test_a_hostile_fleet_path_stays_text(newest):
    fleet = shutil.copy(newest.source / "fleet.yaml", newest.top / "$(touch pwned) ${x} $<y> @z@ 'q'.yaml")
    newest.edit(BASIC).configure(env={"ARCHGEN_FLEET": fleet})
    assert "A100 (8.0)  exact" in newest.build()
    assert not list(newest.top.rglob("pwned"))


@pytest.mark.parametrize(
    ("call", "words"),
    [
        ("archgen_set_architectures()", "CUDA language is not enabled"),
        ("archgen_set_architectures(FLEETS x)", "unknown or incomplete arguments"),
        ("archgen_set_architectures(ONLY)", "unknown or incomplete arguments"),
        ("archgen_verify(nope)", "no target 'nope'"),
        ("add_library(i INTERFACE)\narchgen_verify(i)", "builds no file"),
    ],
)
def test_misuse_stops_the_configure(newest, call, words):
    lists = f"cmake_minimum_required(VERSION 3.20)\nproject(p NONE)\ninclude(Archgen)\n{call}"
    assert words in " ".join(newest.edit(lists).configure(expect="failure").split())
