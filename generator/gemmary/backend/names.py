"""The modules that a graph's nodes came from, and the names that those suggest."""

import itertools
import re
from collections import defaultdict
from collections.abc import Collection, Iterable

from torch.fx import Node

_ROOT = re.compile(r"""^(?:getattr\()*[LG]\[['"](\w+)['"]\](?:\[\d+\])?""")
_ANONYMOUS_ROOTS = "self", "args", "fn", "mod"
_MOST_NAMED, _LONGEST_NAME = 4, 40


def module_of(node: Node) -> str:
    """Such as `model.layers.*.mlp.up_proj`, or nothing if it came from none."""
    stack = node.meta.get("nn_module_stack") or node.meta.get("fwd_nn_module_stack")
    if not stack:
        return ""
    path, _ = [*stack.values()][-1]
    path = _ROOT.sub(lambda root: "" if root[1] in _ANONYMOUS_ROOTS else root[1], path)
    path = re.sub(r"\[slice\(.*?\)\]", "", path)
    *outer, last = [each for each in re.findall(r"\w+", path) if each != "_modules"] or [""]
    return ".".join([*("*" if each.isdecimal() else each for each in outer), last])


def name_for(modules: Collection[str]) -> str:
    """For the operation of those modules: such as `mlp_down_proj`, or `q_k_v_proj`."""
    paths = [[part for part in each.split(".") if part != "*"] for each in modules]
    lasts = [*dict.fromkeys(path[-1] for path in paths)]
    parts = [_words(each) for each in (lasts if len(lasts) > 1 else paths[0][-2:])]
    # An ending that the next part shares is said once.
    pairs = itertools.zip_longest(parts, parts[1:], fillvalue=[""])
    words = [word for own, to in pairs for word in (own[:-1] if own[-1:] == to[-1:] else own)]
    if len(name := "_".join(words)) > _LONGEST_NAME or len(lasts) > _MOST_NAMED:
        name = "linear" if len(lasts) > 1 else name[:_LONGEST_NAME].rstrip("_")
    return name if name[:1].isalpha() else f"layer_{name}" if name else "product"


def result_name(node: Node) -> str:
    """Such as `up_proj_out`, or nothing if no module's name will do."""
    name = "_".join(_words(module_of(node).rpartition(".")[2]))[:_LONGEST_NAME]
    return f"{name}_out" if name[:1].isalpha() else ""


def _words(text: str) -> list[str]:
    return re.findall(r"[a-z0-9]+", text.lower())


def listed(modules: Iterable[str]) -> str:
    """Such as `mlp.{gate_proj, up_proj}, lm_head`."""
    children: dict[str, list[str]] = defaultdict(list)
    for module in dict.fromkeys(modules):
        parent, dot, child = module.rpartition(".")
        children[parent + dot].append(child or "the model's own code")
    return ", ".join(
        f"{parent}{{{', '.join(each)}}}" if parent and len(each) > 1 else parent + ", ".join(each)
        for parent, each in children.items()
    )
