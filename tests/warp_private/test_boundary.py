"""No other package reaches Warp's private names. Ruff refuses `warp._src`; this covers its objects' attributes."""

import re

from support import ROOT

PRIVATE = ROOT / "app/kernelgraph/warp_private"
# Warp's documentation has none of these, though they are not spelt as private.
UNDOCUMENTED = {
    "__ctype__",
    "adj",
    "cpu_exec_id",
    "ctype",
    "execs",
    "failed_builds",
    "get_clang_pch_dir",
    "get_cuda_compile_arch",
    "get_mangled_name",
    "get_module_hash",
    "hashers",
    "resolve_options",
    "resolved_options",
    "set_param_at_index_from_ctype",
    "user_modules",
}
STANDARD = {"_asdict", "_exit", "_fields", "_getframe", "_replace", "_repr_svg_"}  # Python's and IPython's


def test_only_warp_private_uses_private_attributes_of_warp():
    files = [*(ROOT / "app").rglob("*.py"), *(ROOT / "nodes").rglob("*.py")]
    texts = {file: file.read_text("utf-8") for file in files if PRIVATE not in file.parents}
    ours = set(re.findall(r"(?:self\.|def |class |\n *)(_\w+)", "\n".join(texts.values())))
    found = [
        f"{file.relative_to(ROOT)}: {name}"
        for file, text in texts.items()
        if "editor" not in file.relative_to(ROOT).parts  # which cannot import Warp
        for name in set(re.findall(r"[\w)\]]\.([A-Za-z_]\w*)", text))
        if name in UNDOCUMENTED or (re.match("_[a-z]", name) and name not in ours | STANDARD)
    ]
    assert len(texts) > 100 and not found
