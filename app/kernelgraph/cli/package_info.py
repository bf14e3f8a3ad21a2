"""What `kernelgraph info` says of a package."""

from collections.abc import Iterator

import numpy as np

from kernelgraph.cli.printing import print_table, printable
from kernelgraph.model.ports import Table
from kernelgraph.model.storage.package_file import PackageFile, parts
from kernelgraph.model.values import summarise


def print_package(file: PackageFile) -> None:
    with file.reading():
        manifest, target = file.manifest, file.manifest["target"]
        suits = "this kind of CPU only" if target["flags"] else "any such CPU"
        print(printable(f"Package in format {manifest['format']}, built by Kernelgraph {manifest['kernelgraph']}"))
        print(printable(f"for {target['device']}, {target['platform']} ({suits}), with Warp {target['warp']}"))
        for name, function in manifest["functions"].items():
            print("\n" + printable(f"Function {name}: {function['title']}".removesuffix(": ")))
            start = f"start = {function['start']}, " if function.get("start") else ""
            checks = "checked" if function["checked"] else "unchecked"
            print(printable(f"{start}frames = {function['frames']}, {checks}"))
            inputs = [
                [
                    *row,
                    _default(file, variable),
                    f"fixed: {port['fixed']}" if port["fixed"] else str(port.get("doc", "")),
                ]
                for label, port in function["inputs"].items()
                for row, variable in _arrays(function, label, port["variables"])
            ]
            print_table("Inputs", inputs)
            outputs = (row for item in function["outputs"].items() for row, _ in _arrays(function, *item))
            print_table("Outputs", list(outputs))


def _arrays(function: Table, name: str, form: int | dict[str, int]) -> Iterator[tuple[list[str], Table]]:
    for attribute, number in parts(form).items():
        variable = function["variables"][number]
        shape = str(tuple(size if isinstance(size, int) else "n" for size in variable["shape"])).replace("'", "")
        layout = "" if (dtype := np.dtype(variable["dtype"])).kind == "U" else f"{dtype} {shape}"
        yield [f"{name}.{attribute}" if attribute else name, str(variable["type"]), layout], variable


def _default(file: PackageFile, variable: Table) -> str:
    return f"= {summarise(file.array(variable), 0):.40}" if np.prod(variable["shape"]) <= 4 else ""
