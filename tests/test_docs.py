"""The manual's graphs, Python and commands run, and give what it says."""

import re
import shutil

import numpy as np
import pytest
import typer
from PIL import Image

import kernelgraph as kg
from kernelgraph import cli
from manual import run_commands
from support import ROOT, blocks, run

PAGES = [ROOT / "README.md", *ROOT.glob("docs/*.md")]


@pytest.mark.parametrize(
    ("page", "number", "expected"),
    [
        ("kernel-node", 0, {"smooth.u": [1, 4, 6, 4, 1]}),
        ("kernel-node", 1, {"lift.geo": {"points": [[0, 2, 0], [0, 4, 0]], "height": [2, 4]}}),
        ("animation", 0, {"glow.result": 4}),
        ("file-format", 0, {"total": [10, 110]}),
        ("file-format", 1, {"doubling.x": 1024, "doubling.done": True}),
    ],
)
def test_graphs(page, number, expected):
    np.testing.assert_equal(kg.Runner(kg.loads(blocks(f"docs/{page}.md", "toml")[number])).run(), expected)


def test_the_python_node():
    (code,) = blocks("docs/file-format.md", "python")
    ports = {"inputs": {"image": "float[,]", "threshold": "float"}, "outputs": {"labels": "int[,]", "count": "int"}}
    results = run({"type": "python", "code": code} | ports, {"image": [[1, 0, 1]], "threshold": 0.5})
    np.testing.assert_equal(results, {"labels": [[1, 0, 2]], "count": 2})


def test_links_lead_somewhere():
    for page in PAGES:
        for file, anchor in re.findall(r"\]\((?!http)([\w./-]*)#?([\w-]*)\)", page.read_text(encoding="utf-8")):
            target = page.parent / file if file else page
            assert target.exists(), (page.name, file)
            titles = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE) if anchor else [""]
            assert anchor in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles], page.name


def test_the_manual_has_every_option_and_no_other():
    top = typer.main.get_command(cli._app)
    options = {
        name for command in (top, *top.commands.values()) for p in command.params for name in p.opts + p.secondary_opts
    }
    text = "".join(page.read_text(encoding="utf-8") for page in PAGES if page.stem != "performance")
    written = set(re.findall(r"--[a-z][\w-]*", re.sub(r"(?m)^dask .*", "", text)))
    assert written - {"--test", "--nthreads"} == {name for name in options if name.startswith("--")} - {"--output"}


def test_the_architecture_names_what_is_there():
    text = (ROOT / "docs/architecture.md").read_text(encoding="utf-8")
    paths = {path.relative_to(ROOT / "app/kernelgraph").as_posix() for path in ROOT.glob("app/kernelgraph/**/*")}
    folders = {path for path in paths if "." not in path and "__" not in path}
    named = set(re.findall(rf"`((?:{'|'.join(folders)})/[\w/.]+)`", text))
    assert not {name for name in named if not {name, f"{name}.py"} & paths}
    assert not {folder for folder in folders if not re.search(rf"`(\w+/)?{folder.split('/')[-1]}`", text)}


@pytest.fixture
def follow(tmp_path, monkeypatch):
    """Runs a page's commands and then its Python, in the current folder, and gives the variables."""
    monkeypatch.chdir(tmp_path)
    names = {}

    def follow(page):
        run_commands(page, tmp_path)
        for block in blocks(page, "python"):
            exec(block, names)
        return names

    return follow


def test_the_readme_and_the_api(follow):
    np.testing.assert_array_equal(follow("README.md")["picture"], np.load("results/picture.npy"))
    names = follow("docs/api.md")
    assert names["first"].shape == (400, 400, 3) and not np.allclose(names["first"], names["second"])


@pytest.mark.slow
def test_fitting(tmp_path):
    """Its Python and its graph are run with the tests of fitting."""
    assert "agrees" in run_commands("docs/fitting.md", tmp_path)
    losses = np.loadtxt(tmp_path / "fitted/loss.csv", delimiter=",", skiprows=1)[:, 1]
    assert len(losses) == 200 and losses[-1] < losses[0] and (tmp_path / "fitted.kgraph").exists()


@pytest.mark.slow
def test_packages(follow):
    wave = follow("docs/packages.md")["wave"]
    np.testing.assert_array_equal(wave, np.load("results/wave.npy"))
    assert np.median(abs(wave)) == pytest.approx(1, abs=0.02)  # a square wave


@pytest.mark.slow
def test_renders(follow, tmp_path):
    follow("docs/renders.md")
    with Image.open("twist.png") as picture, Image.open("twist.gif") as movie:
        assert (picture.size, movie.width, movie.n_frames) == ((1280, 720), 320, 10)
    assert (tmp_path / "twist.usd").read_bytes().startswith(b"PXR-USDC")


@pytest.mark.slow
def test_sweeps(follow, tmp_path):
    follow("docs/sweeps.md")
    assert (tmp_path / "fractals/results.csv").read_text().count(",ok") == 6
    assert (tmp_path / "fractals/sheet-picture.png").exists()


@pytest.mark.slow
def test_omniverse(follow):
    shutil.copy(ROOT / "tests/fixtures/omniverse.usda", "scene.usda")
    follow("docs/omniverse.md")
    assert "kernel" in {node["type"] for node in kg.load("scene.kgraph").nodes.values()}
