"""A language model's head and its loss, which never holds all the logits.

Tokens go through in chunks. A chunk's logits become their own gradients in place, and those go into
the gradients of x and of the weight at once. So it takes three products, as few as torch does. The
weight's last product waits for the backward pass, and there applies the incoming gradient too.
"""

import itertools
from functools import cache
from typing import Any

import torch

from gemmary.api import matmul
from gemmary.errors import OperandError, Status, invalid
from gemmary.hardware.coords import ceil_div, round_up
from gemmary.integrations.derived import pointwise_dispatcher
from gemmary.integrations.torch_autocast import autocast_dtype
from gemmary.integrations.torch_framework import may_write
from gemmary.loading import device_name
from gemmary.runtime.arrays.adapter import element_of
from gemmary.runtime.dispatcher import Dispatcher

LOGIT_BYTES = 320 * 2**20
"""The most that a chunk's logits take, unless `_CHUNK_UNIT` tokens need more."""
_CHUNK_UNIT = 128
# The logits' gradients are stored times this, so that f16 keeps small probabilities.
_HEADROOM = 2**14
_FLOATS = (torch.float16, torch.bfloat16, torch.float32, torch.float64)
_LABELS = (torch.int64, torch.int32, torch.uint8)

_SCORES = {"lse": "row_logsumexp(acc)", "picked": "row_sum(where(column == label, acc, 0))"}
# A label's probability may be nearly 1, so it comes from the logit before that was rounded.
_OF_LOGIT = "share * where(column == label, expm1(picked - lse), exp(value - lse))"
_LABEL = {"shape": "per_row", "element": "s64"}
_PASSES: dict[str, tuple[str, tuple[str, ...], dict[str, Any]]] = {
    "cross_entropy": (_OF_LOGIT, ("lse", "picked", "share"), {"label": _LABEL}),
    "scaled": ("factor * value", (), {"factor": "scalar"}),
}
"""What each makes of a matrix's `value`, its real inputs by row, and its other inputs."""


def linear_cross_entropy(
    x: Any,
    weight: Any,
    labels: Any,
    ignore_index: int = -100,
    reduction: str = "mean",
    *,
    runs_on: Any = "cuda",
) -> Any:
    """`cross_entropy(linear(x, weight).float(), labels)`, with only some logits held at a time.

    `x` is `(..., k)`, `weight` is `(classes, k)` and `labels` is `(...)`. A label that is neither a
    class nor `ignore_index` has a loss of NaN. `runs_on` is a `device` of `gemmary.load`.
    """
    dtype, place = _dtype_of(x, weight), x.device.type
    _check(x, weight, labels, reduction)
    rows, flat = x.reshape(labels.numel(), x.shape[-1]), labels.reshape(-1).long()
    with torch.autocast(place, enabled=False):
        loss = _loss(rows, weight, flat, ignore_index, reduction, dtype, device_name(runs_on))
    return loss.reshape(labels.shape) if reduction == "none" else loss


def _dtype_of(x: Any, weight: Any) -> Any:
    """The one in which they are multiplied."""
    dtypes = [x.dtype, weight.dtype]
    if autocast := autocast_dtype(x):
        dtypes = [autocast if each in _FLOATS[:3] else each for each in dtypes]
    if dtypes[0] != dtypes[1] or dtypes[0] not in _FLOATS:
        message = f"x is {x.dtype} and weight is {weight.dtype}. Make them one real float."
        raise OperandError(Status.INVALID_DATA_TYPE, message)
    return dtypes[0]


def _check(x: Any, weight: Any, labels: Any, reduction: str) -> None:
    if reduction not in ("mean", "sum", "none"):
        raise invalid(f"There is no reduction {reduction!r}. Use mean, sum or none.")
    if labels.dtype not in _LABELS:
        message = f"labels is {labels.dtype}. Pass the numbers of classes, as torch.int64."
        raise OperandError(Status.INVALID_DATA_TYPE, message)
    if x.dim() == 0 or weight.shape[1:] != x.shape[-1:] or labels.shape != x.shape[:-1]:
        shapes = f"{tuple(x.shape)}, {tuple(weight.shape)} and {tuple(labels.shape)}"
        wanted = "(..., k), (classes, k) and (...)"
        raise invalid(f"x, weight and labels have shapes {shapes}, but must have {wanted}.")


@torch.compiler.allow_in_graph  # type: ignore[untyped-decorator]
def _loss(
    x: Any, weight: Any, labels: Any, ignored: int, reduction: str, dtype: Any, device: str
) -> Any:
    is_counted = labels != ignored
    count = is_counted.sum() if reduction == "mean" else is_counted.new_ones((), dtype=torch.int64)
    shares = is_counted.to(torch.promote_types(dtype, torch.float32)) / count.clamp(min=1)
    needs = [torch.is_grad_enabled() and each.requires_grad for each in (x, weight)]
    # Gradients can be computed ahead only if what comes in is one factor, and no loss scale that
    # f16 depends on.
    if reduction == "none" or dtype == torch.float16:
        needs = [False, False]
    is_stray = is_counted & ((labels < 0) | (labels >= weight.shape[0]))
    shares = shares.masked_fill(is_stray, torch.nan)
    loss = _Loss.apply(x, weight, labels, shares, reduction != "none", *needs, dtype, device)[0]
    return loss if reduction == "none" else loss.masked_fill(count == 0, torch.nan)


class _Loss(torch.autograd.Function):  # type: ignore[misc]
    """Each token's loss times its share, or the sum of those; and any gradients computed ahead."""

    @staticmethod
    def forward(x: Any, weight: Any, labels: Any, shares: Any, is_summed: bool, *rest: Any) -> Any:
        losses, *ahead = _sweep(x, weight, labels, shares, *rest)
        return _weighted(losses, shares, is_summed), *ahead

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Any, ...]) -> None:
        *tensors, ctx.is_summed, of_x, of_weight, ctx.dtype, ctx.runs_on = inputs
        ctx.save_for_backward(*tensors, *output[1:])
        ctx.mark_non_differentiable(*output[1:])
        ctx.set_materialize_grads(False)
        ctx.is_ahead, ctx.overwrites = of_x or of_weight, itertools.count()

    @staticmethod
    def backward(ctx: Any, incoming: Any, *_: Any) -> tuple[Any, ...]:
        x, weight, labels, shares, *ahead = ctx.saved_tensors
        needs, settings = ctx.needs_input_grad[:2], (ctx.dtype, ctx.runs_on)
        if incoming is None:
            gradients = None, None
        elif torch.is_grad_enabled():

            def loss(x: Any, weight: Any) -> Any:
                return _weighted(_losses(x, weight, labels, *settings), shares, ctx.is_summed)

            gradients = torch.func.vjp(loss, x, weight)[1](incoming)
        elif not ctx.is_ahead or next(ctx.overwrites) > 0:
            _, *ahead = _sweep(x, weight, labels, shares * incoming, *needs, *settings)
            gradients = _finish(x, ahead, None, ctx.runs_on)
        else:
            ctx.maybe_clear_saved_tensors()
            gradients = _finish(x, ahead, incoming, ctx.runs_on)
        found = [each if need else None for each, need in zip(gradients, needs, strict=True)]
        return *found, *[None] * 7


def _weighted(losses: Any, shares: Any, is_summed: bool) -> Any:
    terms = torch.where(shares == 0, 0, losses * shares)
    return terms.sum() if is_summed else terms


def _losses(x: Any, weight: Any, labels: Any, dtype: Any, device: str) -> Any:
    """With no logits stored at all."""
    keywords = {"epilogue": {"outputs": _SCORES}, "label": labels[:, None], "device": device}
    scores = matmul(x.to(dtype), weight.to(dtype).T, **keywords)
    return scores["lse"] - scores["picked"]


@torch.library.custom_op("gemmary::cross_entropy", mutates_args=())  # type: ignore[untyped-decorator]
def _sweep(
    x: torch.Tensor,
    weight: torch.Tensor,
    labels: torch.Tensor,
    shares: torch.Tensor,
    needs_x: bool,
    needs_weight: bool,
    dtype: torch.dtype,
    device: str,
) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor, torch.Tensor, torch.Tensor]:
    """Each token's loss, and what `_finish` needs for the gradients of their sum by shares."""
    x, weight = x.detach(), weight.detach()
    settings = needs_x, needs_weight, dtype
    losses, of_x, of_weight, kept, unit = _results(x, weight, labels, shares, *settings)
    if not (needs_x or needs_weight) or not len(x):
        return _losses(x, weight, labels, dtype, device), of_x, of_weight.zero_(), kept, unit
    rows = _chunk_rows(len(x), len(weight) * dtype.itemsize)
    buffer = kept if needs_weight else kept.new_empty(rows, len(weight))
    unit.copy_(shares.abs().max().clamp(min=1e-30) / _HEADROOM)
    shares, classes = shares / unit, weight.to(dtype)
    # The short chunk comes first, so that the last one fills the buffer.
    for end in reversed(range(len(x), 0, -rows)):
        chunk = slice(max(0, end - rows), end)
        tokens = x[chunk].to(dtype)
        logits = buffer[: len(tokens)]
        losses[chunk] = _differentiate(
            tokens, classes, labels[chunk], shares[chunk], logits, device
        )
        if needs_x:
            matmul(logits, classes, alpha=unit, out=of_x[chunk], device=device)
        if needs_weight and end < len(x):
            earlier = _adding(of_weight, 1) if chunk.start else {}
            matmul(logits.T, tokens, alpha=unit, out=of_weight, device=device, **earlier)
    return losses, of_x, of_weight, kept, unit


@_sweep.register_fake  # type: ignore[untyped-decorator]
def _results(
    x: Any, weight: Any, labels: Any, shares: Any, *rest: Any
) -> tuple[Any, Any, Any, Any, Any]:
    """One that is not needed is empty."""
    (needs_x, needs_weight, dtype, *_), tokens, classes = rest, x.shape[0], weight.shape[0]
    rows = _chunk_rows(tokens, classes * dtype.itemsize) if needs_weight and tokens > 0 else 0
    return (
        torch.empty_like(shares),
        x.new_empty(x.shape if needs_x else 0),
        weight.new_empty(weight.shape if needs_weight else 0),
        x.new_empty(rows, classes, dtype=dtype),
        shares.new_ones(()),
    )


def _finish(x: Any, ahead: list[Any], incoming: Any, device: str) -> tuple[Any, Any]:
    """The gradients of x and of the weight, from a sweep's, and times any `incoming` one."""
    # `of_weight` still lacks the last chunk, whose logits' gradients are `of_logits` times `unit`.
    of_x, of_weight, of_logits, unit = ahead
    rows, factor = of_logits.shape[0], 1 if incoming is None else incoming
    if of_weight.numel() and rows:
        more = _adding(of_weight, factor) if rows < x.shape[0] else {}
        # Through an alias, so that a retained graph can still be unpacked.
        more |= {"out": of_weight.data} if may_write() else {"output": of_weight.dtype}
        tokens = x[-rows:].to(of_logits.dtype)
        of_weight = matmul(of_logits.T, tokens, alpha=unit * factor, device=device, **more)
    if incoming is not None:
        of_x = _scale(of_x.data, incoming, device) if may_write() else of_x * incoming
    return of_x, of_weight


def _chunk_rows(tokens: int, row_bytes: int) -> int:
    """The tokens in each of the fewest chunks that fit, which are all about as large."""
    most = max(1, LOGIT_BYTES // max(1, row_bytes) // _CHUNK_UNIT) * _CHUNK_UNIT
    return min(tokens, round_up(ceil_div(tokens, ceil_div(tokens, most)), _CHUNK_UNIT))


def _differentiate(x: Any, weight: Any, labels: Any, shares: Any, logits: Any, device: str) -> Any:
    """Leaves the logits' gradients in `logits`, and returns the losses."""
    label, epilogue = labels[:, None], {"d": "acc", "outputs": _SCORES}
    _, scores = matmul(x, weight.T, epilogue=epilogue, label=label, out=logits, device=device)
    columns = {name: each[:, None] for name, each in (scores | {"share": shares}).items()}
    _overwrite("cross_entropy", logits, device, label=label, **columns)
    return scores["lse"] - scores["picked"]


def _scale(gradient: Any, factor: Any, device: str) -> Any:
    """In place. With a factor of another dtype, torch's `mul_` takes three times as long."""
    if gradient.numel():
        wide = factor.to(torch.promote_types(gradient.dtype, torch.float32))
        _overwrite("scaled", gradient, device, factor=wide)
    return gradient


def _overwrite(name: str, matrix: Any, device: str, **inputs: Any) -> None:
    """Runs one of `_PASSES` on a matrix, in place."""
    given = {"a": matrix[:, :0], "b": matrix[:0], "value": matrix, "outputs": {"result": matrix}}
    _pass(name, element_of("x", matrix.dtype), device).call(given | inputs)


@cache
def _pass(name: str, element: str, device: str) -> Dispatcher:
    real = {"shape": "per_row", "element": "f64" if element == "f64" else "f32"}
    result, per_row, others = _PASSES[name]
    inputs = {"value": "matrix", **dict.fromkeys(per_row, real), **others}
    epilogue = {"inputs": inputs, "outputs": {"result": result}}
    return pointwise_dispatcher(name, {"element": element, "epilogue": epilogue}, device)


def _adding(total: Any, factor: Any) -> dict[str, Any]:
    """The keywords for a product that is added to a multiple of `total`."""
    # A declared matrix waits in shared memory, where `c` would be fetched after each tile's sums.
    return {"epilogue": "alpha * acc + factor * total", "total": total, "factor": factor}
