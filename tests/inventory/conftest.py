import pytest

import archgen
from support import write


def summary(gpu):
    """A row on one line, such as `A100 8.0 x4 535.104.05 gpu[01-02]`."""
    fields = (gpu.name, gpu.capability, f"x{gpu.count}", gpu.driver, *gpu.hosts)
    return " ".join(str(field) for field in fields if field)


@pytest.fixture
def scan(cli, tmp_path):
    """The rows that some inputs give, by way of the written file and the loader."""

    def call(*contents, options=()):
        files = {f"input{index}": content for index, content in enumerate(contents)}
        write(tmp_path, files)
        result = cli("scan", *files, *options)
        assert result.code == 0, result.err
        fleet = archgen.load_fleet(write(tmp_path, {"out.yaml": result.out}) / "out.yaml")
        assert fleet.warnings == ()
        return [summary(gpu) for gpu in fleet.gpus]

    return call
