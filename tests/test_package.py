"""The package as users get it: installed outside the checkout."""

import ast
import graphlib
import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from tests.helpers import ROOT, TINY, few_scenes

# Each part imports only those before it.
LAYERS = (
    "errors utils text data chunking inputs checking metrics nn decoding models runs rerankers "
    "training swell inference reports pipelines launch api testing cli"
).split()
SOURCES = ["pyproject.toml", "README.md", "LICENSE", "configs", "src/phicap"]
PIP_OPTIONS = ["--quiet", "--no-deps", "--no-build-isolation", "--no-index"]


def call(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


def files_in(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder) for path in files if "__pycache__" not in path.parts}


def from_wheel(project):
    call(sys.executable, "-m", "pip", "wheel", *PIP_OPTIONS, "--wheel-dir", "dist", project)
    return next(Path("dist").glob("*.whl"))


def from_git(project):
    who = [
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@example.org",
        "-c",
        "commit.gpgsign=false",
    ]
    for command in (["init"], ["add", "."], [*who, "commit", "-m", "Snapshot"]):
        call("git", *command, cwd=project)
    return f"git+{project.as_uri()}"


@pytest.mark.parametrize("requirement", [from_wheel, from_git])
def test_an_installed_phicap_trains_and_captions(requirement, tmp_path):
    project = tmp_path / "project"
    project.mkdir()
    for name in [*SOURCES, ".gitignore"]:
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, project / name)
    # The new environment borrows torch and the rest, but not the editable phicap: Python reads
    # no .pth files in a folder that a .pth file names.
    venv.create("env")
    (packages,) = (tmp_path / "env").glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    install = ["env/bin/python", "-m", "pip", "install", "--ignore-installed", *PIP_OPTIONS]
    call(*install, requirement(project))
    shutil.rmtree(project)

    configs = {Path("configs", path) for path in files_in(ROOT / "configs")}
    assert files_in(packages / "phicap") == files_in(ROOT / "src/phicap") | configs
    where = call("env/bin/python", "-c", "import phicap; print(phicap.__file__)")
    assert where.startswith(str(packages))
    no_java = {"env": os.environ | {"PATH": ""}}
    call("env/bin/phicap", "train", *TINY, "data.root=scenes", "run_dir=run", **no_java)
    image = next(Path("scenes").glob("*/test-00000.png"))
    assert call("env/bin/phicap", "caption", image, "--run", "run").startswith(f"{image}\t")


def test_imports_flow_one_way_and_only_launch_knows_hydra():
    package = ROOT / "src/phicap"
    for path in package.rglob("*.py"):
        part = path.relative_to(package).parts[0].removesuffix(".py")
        if part.startswith("__"):
            continue
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
            for name in [node.module] if isinstance(node, ast.ImportFrom) else names:
                top, _, rest = name.partition(".")
                assert top not in ("hydra", "omegaconf") or part == "launch", path
                if top == "phicap" and rest:
                    assert LAYERS.index(rest.split(".")[0]) <= LAYERS.index(part), (path, name)


def imports_of(path):
    """Those that run as the module is loaded, and those that only type checkers see."""
    tree = ast.parse(path.read_text(encoding="utf-8"))
    statements = [
        inner for node in tree.body for inner in (node.body if isinstance(node, ast.If) else [node])
    ]
    for node in statements:
        if isinstance(node, ast.ImportFrom):
            yield node.module
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_no_modules_import_each_other():
    source = ROOT / "src"
    graph = {
        ".".join(path.relative_to(source).with_suffix("").parts): set(imports_of(path))
        for path in source.rglob("*.py")
    }
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) > len(graph)


@pytest.mark.parametrize("run", ["tiny_run", "swell_run"])
def test_captioning_loads_no_training_code(run, request):
    arguments = ["caption", str(few_scenes().images[0].path)]
    arguments += ["--run", str(request.getfixturevalue(run))]
    script = f"import sys, phicap.cli.main as cli; assert not cli.main({arguments}); "
    command = [sys.executable, "-c", f"{script}print(*sys.modules)"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0 and "leaked" not in result.stderr
    loaded = result.stdout.split()
    assert "phicap.inference.captioner" in loaded
    assert not [name for name in loaded if name.startswith("phicap.training")]
    assert ("torchvision" in loaded) == (run == "swell_run")
