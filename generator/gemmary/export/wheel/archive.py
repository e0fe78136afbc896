"""A wheel's files: the package that users import, its stubs, and the metadata."""

import base64
import hashlib
import io
import zipfile
from collections.abc import Mapping
from inspect import Parameter
from pathlib import Path

from gemmary import __version__
from gemmary.bundle.reader import Bundle
from gemmary.bundle.records import Signature
from gemmary.bundle.writer import add_members
from gemmary.codegen.templates import environment_for
from gemmary.export.wheel.runtime import REQUIREMENTS, moved, runtime_files
from gemmary.library import python_signature

_TAG = "py3-none-any"
_PUBLIC = {
    "errors": (
        "BuildError",
        "BundleError",
        "DeviceError",
        "GemmaryError",
        "OperandError",
        "Status",
    ),
    "library": ("Library", "Operation"),
    "runtime.packed": ("Packed", "pack"),
    "runtime.plan": ("Plan",),
    "runtime.quantized": ("Quantized",),
}


def wheel_of(bundle: Bundle, name: str, version: str) -> tuple[str, bytes]:
    """Its file's name and its bytes, which are the same for the same arguments."""
    info = f"{name.lower()}-{version}.dist-info"
    texts = runtime_files(name) | _package(bundle, name)
    texts |= {f"{info}/{file}": text for file, text in _metadata(name, version).items()}
    members = {path: text.encode() for path, text in texts.items()}
    members[f"{name}/kernels.zip"] = bundle.whole
    members[f"{info}/RECORD"] = _record(members, f"{info}/RECORD")
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        add_members(archive, members)
    return f"{name.lower()}-{version}-{_TAG}.whl", buffer.getvalue()


def _package(bundle: Bundle, name: str) -> dict[str, str]:
    environment = environment_for(Path(__file__).parent)
    environment.filters["literal"] = repr
    context = {
        "version": __version__,
        "public": _PUBLIC,
        "everything": [*sorted(x for names in _PUBLIC.values() for x in names), "library", "load"],
        "operations": [(each, _keywords(each)) for each in bundle.signatures.values()],
    }
    texts = {f"{name}/py.typed": ""}
    for suffix in ("py", "pyi"):
        text = environment.get_template(f"package.{suffix}.j2").render(context)
        texts[f"{name}/__init__.{suffix}"] = moved(text, name)
    return texts


def _keywords(signature: Signature) -> dict[str, bool]:
    """Whether a call must give each."""
    parameters = python_signature(signature).parameters.values()
    return {x.name: x.default is Parameter.empty for x in parameters if x.kind is x.KEYWORD_ONLY}


def _metadata(name: str, version: str) -> dict[str, str]:
    about = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    about += ["Summary: Matrix products on CUDA.", "Requires-Python: >=3.11"]
    about += [f"Requires-Dist: {each}" for each in REQUIREMENTS]
    wheel = ["Wheel-Version: 1.0", f"Generator: gemmary {__version__}"]
    wheel += ["Root-Is-Purelib: true", f"Tag: {_TAG}"]
    return {"METADATA": "\n".join([*about, ""]), "WHEEL": "\n".join([*wheel, ""])}


def _record(members: Mapping[str, bytes], own_path: str) -> bytes:
    """No path of ours has a comma or a quote, so none needs CSV's escapes."""
    lines = []
    for path, data in sorted(members.items()):
        digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
        lines.append(f"{path},sha256={digest},{len(data)}\n")
    return "".join([*lines, f"{own_path},,\n"]).encode()
