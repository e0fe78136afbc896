"""The public surface, as one fact on each line.

`python tests/surface.py` prints it. A release saves that in tests/fixtures, and every later one
must still have each line. So a fact is worded such that adding to the surface leaves it true.
"""

import dataclasses
import enum
import inspect
from functools import cache
from inspect import Parameter

import pydantic
import typer

import gemmary
import gemmary.torch
import gemmary.transformers
from gemmary.building import open_catalog
from gemmary.catalog.epilogues import RESERVED_NAMES
from gemmary.cli.main import app
from gemmary.docs.plugin import Options
from gemmary.emulator.settings import Settings
from gemmary.epilogue.functions import FUNCTIONS, OPERATORS
from gemmary.epilogue.reductions import REDUCTIONS
from gemmary.hardware.architectures import ARCHITECTURES

# Users are handed these, and do not make them.
NOT_CONSTRUCTED = ("Library", "Operation", "Plan")
PROTOCOL = (
    *("__call__", "__getitem__", "__iter__", "__len__", "__bool__", "__lt__", "__le__"),
    *("__add__", "__sub__", "__mul__", "__floordiv__", "__mod__"),
)


def call_facts(name, function):
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    required = []
    for position, each in enumerate(parameters):
        if each.kind in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD):
            yield f"{name} takes {each.kind.description} arguments"
            continue
        if each.kind != Parameter.KEYWORD_ONLY:
            yield f"{name} takes {each.name} in position {position}"
        if each.default is Parameter.empty:
            required.append(each.name)
        else:
            yield f"{name} takes {each.name}={each.default!r}"
    yield f"{name} requires ({', '.join(required)})"


def class_facts(name, kind):
    for base in kind.__mro__[1:-1]:
        if base.__name__ in gemmary.__all__ or not base.__module__.startswith("gemmary"):
            yield f"{name} is a {base.__name__}"
    if issubclass(kind, enum.Enum):
        yield from (f"{name}.{each.name} is {each.value}" for each in kind)
        return
    if issubclass(kind, pydantic.BaseModel):
        return
    if inspect.isfunction(kind.__init__) and kind.__name__ not in NOT_CONSTRUCTED:
        yield from call_facts(name, kind.__init__)
    ours = [base for base in kind.__mro__ if base.__module__.startswith("gemmary")]
    for member in {n for base in ours for n in vars(base) if n[0] != "_" or n in PROTOCOL}:
        if inspect.isfunction(value := getattr(kind, member)):
            yield from call_facts(f"{name}.{member}", value)
        else:
            yield f"{name} has {member}"


def python():
    for module in (gemmary, gemmary.torch, gemmary.transformers):
        for name in module.__all__:
            value = getattr(module, name)
            describe = class_facts if inspect.isclass(value) else call_facts
            yield from describe(f"{module.__name__}.{name}", value)
    yield from (f"the emulator takes {each.name}" for each in dataclasses.fields(Settings))
    yield from (f"the MkDocs plugin takes {name}" for name in Options())


def commands():
    group = typer.main.get_command(app)
    named = {"gemmary": group} | {f"gemmary {name}": c for name, c in group.commands.items()}
    for name, command in named.items():
        yield f"{name} requires ({', '.join(p.opts[0] for p in command.params if p.required)})"
        arguments = [p for p in command.params if p.param_type_name == "argument"]
        yield from (f"{name} takes an argument in position {i}" for i in range(len(arguments)))
        for each in (p for p in command.params if p not in arguments):
            for flag in (*each.opts, *each.secondary_opts):
                yield f"{name} takes {flag}, by default {each.default}"


def words_in(schema):
    yield from schema.get("enum", ())
    for each in schema.get("anyOf", ()):
        yield from words_in(each)


def manifests():
    schema = gemmary.Manifest.model_json_schema()
    for model, each in {"Manifest": schema, **schema["$defs"]}.items():
        if "properties" in each:
            yield from (f"{model} has {field}" for field in each["properties"])
            optional = each["properties"].keys() - each.get("required", ())
            yield from (f"{model} may leave out {field}" for field in optional)
        for field, values in each.get("properties", {}).items():
            yield from (f"{model}.{field} may be {word}" for word in words_in(values))
    for name, function in (OPERATORS | FUNCTIONS).items():
        yield f"an epilogue has {name}, of {function.arity}"
    yield from (f"an epilogue has the reduction {name}" for name in REDUCTIONS)
    yield f"an epilogue's names may be any but {' '.join(sorted(RESERVED_NAMES))}"


def stock():
    for name, operation in gemmary.load(device="emulator").items():
        yield from call_facts(f"the operation {name}", operation)
        yield f"{operation!r} is in stock"
    yield from (f"a kernel has {field}" for field in operation.kernels[0].to_dict())
    for arch in ARCHITECTURES:
        for operation in gemmary.load(device=f"emulator:{arch}").values():
            yield from (f"{arch} has {kernel.name}" for kernel in operation.kernels)


@cache
def _stock_catalog():
    return open_catalog([])


def is_kernel_on_demand(fact):
    """Whether a fact is of a stock kernel that its name still gives, listed or not."""
    catalog, (arch, _, name) = _stock_catalog(), fact.partition(" has ")
    operations = catalog.signatures if arch in ARCHITECTURES else ()
    return any(catalog.kernel_named(operation, name, arch) for operation in operations)


def facts():
    return {*python(), *commands(), *manifests(), *stock()}


if __name__ == "__main__":
    print("\n".join(sorted(facts())))
