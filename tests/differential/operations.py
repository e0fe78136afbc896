"""Draws a valid operation from the manifest's models.

An operation grows a field at a time, in a drawn order, and keeps each value that the catalog
accepts. The fields and their values come from the models' JSON Schema, so a new one is drawn
unasked. One of a new type raises an error here.
"""

import json
from typing import NamedTuple

from hypothesis import strategies as st

import gemmary
from differential.expressions import names_in, texts, trees
from gemmary.bundle.records import SCALE_FIELDS
from gemmary.catalog.scales import before_rounding
from gemmary.catalog.types import arithmetic_element
from gemmary.epilogue.names import BUILT_INS, PREDECLARED_INPUTS, SUMS, WHOLE
from gemmary.epilogue.reductions import REDUCTIONS
from gemmary.epilogue.tree import Output
from gemmary.hardware.elements import ELEMENTS
from gemmary.hardware.scales import CODE_ELEMENTS
from support import catalog_of, manifest_of

MODELS = gemmary.Manifest.model_json_schema()["$defs"]
# These would be crowded out by rarer kin, such as the ten interleaved layouts.
WEIGHTS = {"row": 20, "col": 20, "sm_90a": 8, "warp_specialized": 8, "f16": 2}
SIDES = {
    3: [64, 64, 64, 32, 32, 128, 128, 16, 256, 8, 96, 192, 48, 4, 1, 512],
    2: [1, 1, 2, 2, 3, 4],
}
COUNTS = [1, 2, 3, 4, 5, 8, 16, 32]
TEXTS = ["", "*/ #error \\", "{{ 1 }}\n<é>"]
BYTES = ["e4m3", "e5m2", "s8", "u8"]
BLOCKS_OF_B = st.tuples(
    st.sampled_from([128, 32, "all", 16, 96, 256]), st.sampled_from([1, 1, 1, 128, "all", 16, 24])
).map(lambda sides: f"{sides[0]}x{sides[1]}")
BLOCKS = st.sampled_from(["1x128", "1x16", "per_row", "per_tensor", "32x48"])
TRIES = 12


class Drawn(NamedTuple):
    target: str
    fields: dict
    trees: dict
    """What each text of the epilogue must parse to: `d`, each `let` and each output."""

    def __repr__(self):
        return f"--arch {self.target} {manifest_of(json.dumps(self.fields))}"


def weighted(words):
    return st.sampled_from([word for word in words for _ in range(WEIGHTS.get(word, 1))])


def words_of(schema):
    return schema.get("enum") or [w for each in schema.get("anyOf", ()) for w in words_of(each)]


def values_of(schema):
    """A strategy for a field that is no choice of words."""
    if "anyOf" in schema:
        return values_of(schema["anyOf"][0])
    if "pattern" in schema:
        count = schema["pattern"].count("x") + 1
        sides = st.tuples(*[st.sampled_from(SIDES[count])] * count)
        return sides.map(lambda each: "x".join(map(str, each)))
    simple = {"integer": COUNTS, "boolean": [False, True], "string": TEXTS}
    if schema.get("type") not in simple:
        raise NotImplementedError(f"Teach {__name__} to draw {schema}")
    return st.sampled_from(simple[schema["type"]])


class Grower:
    def __init__(self, draw, target, models):
        self.draw, self.target, self.models = draw, target, models
        self.fields, self.trees = {}, {}

    def catalog(self):
        """None if the operation is not valid as it stands."""
        try:
            return catalog_of(manifest_of(json.dumps(self.fields)), self.target)
        except gemmary.ManifestError:
            return None

    def operation(self):
        schemas = self.models["OperationEntry"]["properties"]
        self.set(self.fields, "element", schemas["element"])
        if "scale_b" in schemas and self.chance(2 / 8):
            self.declare_scales()
        rare = {"triangle", *SCALE_FIELDS}
        self.grow(self.fields, "OperationEntry", left_out=1 / 4, skip={"kernels", *rare})
        if "triangle" in schemas and self.chance(1 / 8):
            self.set(self.fields, "triangle", schemas["triangle"])
        if "scale_d" in schemas and self.chance(1 / 8):
            self.fields["scale_d"] = self.draw(BLOCKS)
            if not self.catalog():
                del self.fields["scale_d"]
        # Last, so that a kernel's limits do not narrow what is computed. With none, presets apply.
        if self.chance(7 / 8):
            self.fields["kernels"] = [entry := {}]
            # Most values of the other fields rule out warp_specialized, so it gets a head start.
            if self.chance(5 / 8):
                self.set(entry, "mainloop", self.models["KernelEntry"]["properties"]["mainloop"])
            self.grow(entry, "KernelEntry", left_out=1 / 2)
        return Drawn(self.target, self.fields, self.trees)

    def chance(self, share):
        """In eighths. It shrinks to False."""
        return self.draw(st.sampled_from(range(8))) >= 8 * (1 - share)

    def grow(self, fields, model, left_out, skip=()):
        schemas = self.models[model]["properties"]
        for name in self.draw(st.permutations([n for n in schemas if n not in {*fields, *skip}])):
            if not self.chance(1 - left_out):
                continue
            if name == "epilogue" and self.chance(3 / 4):
                self.declare_epilogue()
            else:
                self.set(fields, name, schemas[name])

    def set(self, fields, name, schema):
        """To the first drawn value that is valid, if any is."""
        words = words_of(schema)
        for _ in range(len(words) or TRIES):
            fields[name] = self.draw(weighted(words) if words else values_of(schema))
            if self.catalog():
                return
            refused = fields.pop(name)
            words = [word for word in words if word != refused]

    def declare_scales(self):
        """Scales are valid only together with their elements, so all are drawn at once."""
        assert self.models["ScaleDeclaration"]["properties"].keys() == {
            *("block", "zero_point", "element")
        }, "Draw the new field below"
        plain = self.fields
        for _ in range(2 * TRIES):
            element = self.draw(st.sampled_from(["f16", "bf16", "f16", "bf16", *BYTES]))
            element_b = self.draw(st.sampled_from(BYTES if element in BYTES else CODE_ELEMENTS))
            self.fields = {"element": element, "element_b": element_b}
            if element in BYTES and self.chance(7 / 8):
                self.fields["scale_a"] = "x".join(reversed(self.draw(BLOCKS_OF_B).split("x")))
            self.fields["scale_b"] = {"block": self.draw(BLOCKS_OF_B)}
            if self.catalog():
                self.grow(self.fields["scale_b"], "ScaleDeclaration", left_out=1 / 4)
                return
        self.fields = plain

    def declare_epilogue(self):
        assert self.models["EpilogueDeclaration"]["properties"].keys() == {
            *("inputs", "let", "d", "outputs")
        }, "Draw the new field below"
        draw, kernel = self.draw, self.catalog().kernels("op", [self.target])[0]
        kind = ELEMENTS[arithmetic_element(before_rounding(kernel))]
        arithmetic = "complex" if kind.part else "real" if kind.is_float else "integer"
        shapes = words_of(self.models["InputDeclaration"]["properties"]["shape"])
        inputs = {
            f"x{i}": {"shape": draw(weighted(shapes))} for i in range(draw(st.integers(0, 3)))
        }
        sums = draw(st.sampled_from([WHOLE] * 3 + [*SUMS]))
        names = [*sums, *sums, *inputs, *PREDECLARED_INPUTS, *BUILT_INS]

        let = {}
        for name in ["y", "z"][: draw(st.integers(0, 2))]:
            let[name] = draw(trees(names, arithmetic, sums[:1], depth=2))
            names = [*names, name]
        used = {name for tree in let.values() for name in names_in(tree)}
        needed = [*sums, *(name for name in [*inputs, *let] if name not in used)]
        d = draw(trees(names, arithmetic, needed))
        outputs = {}
        for name in ["first", "second"][: draw(st.integers(0, 2))]:
            reduction = draw(st.sampled_from(["", "", "", *REDUCTIONS]))
            terms = needed if name == "first" else sums[-1:]
            outputs[name] = reduction, draw(trees(names, arithmetic, terms, depth=2))

        epilogue = {
            "inputs": inputs,
            "let": {name: draw(texts(tree)) for name, tree in let.items()},
            "d": draw(texts(d)),
            "outputs": {},
        }
        self.fields["epilogue"] = epilogue
        if not self.catalog():
            del self.fields["epilogue"]
            return
        self.trees = {**let, "d": d}
        for name, (reduction, tree) in outputs.items():
            epilogue["outputs"][name] = {"value": f"{reduction}({draw(texts(tree))})"}
            if self.catalog():
                self.trees[name] = Output(tree, *REDUCTIONS.get(reduction, ()))
            else:
                del epilogue["outputs"][name]
        if epilogue["outputs"] and self.chance(3 / 8):
            text = epilogue.pop("d")
            if self.catalog():
                del self.trees["d"]
            else:
                epilogue["d"] = text
        for section, model in (("inputs", "InputDeclaration"), ("outputs", "OutputDeclaration")):
            for declaration in epilogue[section].values():
                self.grow(declaration, model, left_out=1 / 2)


@st.composite
def operations(draw, targets, models=MODELS):
    return Grower(draw, draw(weighted(targets)), models).operation()
