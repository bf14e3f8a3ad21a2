"""Packages built in the test's own process, and altered."""

import json
import zipfile

from kernelgraph.export.package.building import Builder
from kernelgraph.model.storage import package_file
from kernelgraph.runtime.evaluator import Evaluator
from kernelgraph.runtime.options import Options
from support import ROOT

FIXTURE = ROOT / "tests/fixtures/format1.kgpack"


def build(path, graph, samples=None, checked=True):
    evaluator, builder = Evaluator(graph, Options("cpu", checked)), Builder()
    for name, value in (samples or {}).items():
        evaluator.set(name, value)
    builder.add("f", evaluator, samples or {}, graph.setting("frames"))
    package_file.write(path, builder.manifest, builder.members)
    return path


def members_of(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def altered(source, path, change):
    """With another manifest, and a checksum that is right."""
    manifest = json.loads((members := members_of(source)).pop("manifest.json"))
    change(manifest)
    package_file.write(path, manifest, members)
    return path
