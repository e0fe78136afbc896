"""The backend itself: Inductor, with each graph rewritten just before Inductor lowers it."""

import logging
import warnings
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from operator import attrgetter
from typing import Any

import torch
from torch._inductor import cudagraph_trees
from torch._inductor.compile_fx import compile_fx, compile_fx_inner
from torch._inductor.custom_graph_pass import get_hash_for_files
from torch.fx import GraphModule

from gemmary.backend import launch
from gemmary.backend.examples import preparation_for
from gemmary.backend.nodes import label
from gemmary.backend.operations import NOT_IN_LIBRARY
from gemmary.backend.options import Options, read_options
from gemmary.backend.report import Report
from gemmary.backend.rewriting import Rewriting, Setting
from gemmary.backend.speed import takes_halves

_LOG = logging.getLogger("gemmary")
# Other operators, such as flex_attention, write their subgraphs into kernels of their own.
_CONTROL_FLOW = "cond", "while_loop", "invoke_subgraph"
# Inductor's cache must not give code that another release's lowering wrote.
_LOWERING = get_hash_for_files((launch.__file__,)).hex()


class Backend:
    """What `torch.compile` finds under the name `gemmary`."""

    def __call__(
        self,
        graph: GraphModule,
        inputs: Sequence[Any],
        *,
        mode: str | None = None,
        options: Mapping[str, Any] | None = None,
    ) -> Any:
        ours, inductors = read_options(mode, options or {})
        if ours.library or takes_halves(graph.graph, ours.device):
            # Inductor pads for cuBLAS's sake, and that would part a product from what follows it.
            inductors.setdefault("shape_padding", False)
        # AOTAutograd's cache cannot tell this backend from Inductor, whose own cache comes later.
        with torch._functorch.config.patch(enable_autograd_cache=False):
            return compile_fx(graph, inputs, partial(_compile, ours), inductors)

    def reset(self) -> None:
        """Frees any CUDA graphs, for `torch.compiler.reset`."""
        cudagraph_trees.reset_cudagraph_trees()


backend = Backend()


def _compile(options: Options, module: GraphModule, inputs: Sequence[Any], **others: Any) -> Any:
    """One graph of torch's operations: for inference, or of a forward or a backward pass."""
    kind = "inference" if others.get("is_inference") else "forward"
    kind = "backward" if others.get("is_backward") else kind
    operations, report = options.operations(), Report()
    setting = Setting(operations, options.device, kind, options.has_speed, options.library is None)
    launches = []
    for each in _with_subgraphs(module):
        Rewriting(each.graph, setting, report).run()
        each.recompile()
        launches += each.graph.find_nodes(op="call_function", target=launch.LAUNCH)
    if lines := [*report.lines(kind, operations.name(report.uses))]:
        _LOG.info("%s", "\n".join(lines))
    if count := report.count_left(NOT_IN_LIBRARY):
        remedy = "Set TORCH_LOGS=gemmary to see which"
        warnings.warn(
            f"The library has no operation for {count} of the products. {remedy}.", stacklevel=1
        )
    preparation = preparation_for(launches)
    tag = torch.compiler.config.cache_key_tag + _LOWERING
    with ThreadPoolExecutor(1) as beside, torch.compiler.config.patch(cache_key_tag=tag):
        loaded = beside.submit(preparation.load)
        compiled = compile_fx_inner(module, inputs, **others)
        loaded.result()
    return compiled


def _with_subgraphs(module: GraphModule) -> Iterator[GraphModule]:
    names = dict.fromkeys(
        node.target
        for node in module.graph.find_nodes(op="get_attr")
        if any(label(user) in _CONTROL_FLOW for user in node.users)
    )
    yield module
    for name in names:
        if isinstance(inner := attrgetter(name)(module), GraphModule):
            yield from _with_subgraphs(inner)
