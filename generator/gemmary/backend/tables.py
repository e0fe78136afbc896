"""What torch's operations are in the epilogue language, once Inductor has decomposed them."""

import torch

aten, prims = torch.ops.aten, torch.ops.prims

PRODUCTS = {
    aten.mm: ("self", "mat2", "acc"),
    aten.bmm: ("self", "mat2", "acc"),
    aten._int_mm: ("self", "mat2", "acc"),
    aten.addmm: ("mat1", "mat2", "alpha * acc + beta * self"),
    aten.baddbmm: ("batch1", "batch2", "alpha * acc + beta * self"),
}
"""The arguments that are A and B, and the result in terms of the others."""

OTHER_PRODUCTS = (aten.convolution, aten.convolution_backward, aten._scaled_mm, aten._grouped_mm)
"""These are left to torch, and the report says so."""

POINTWISE = {
    aten.add: "x + alpha * y",
    aten.sub: "x - alpha * y",
    aten.mul: "x * y",
    aten.div: "x / y",
    aten.remainder: "x % y",
    aten.pow: "x ** y",
    aten.neg: "-x",
    aten.reciprocal: "1 / x",
    aten.addcmul: "x + value * y * z",
    aten.addcdiv: "x + value * y / z",
    prims.fma: "x * y + z",
    aten.maximum: "max(x, y)",
    aten.minimum: "min(x, y)",
    aten.clamp_min: "max(x, y)",
    aten.clamp_max: "min(x, y)",
    aten.where: "where(x, y, z)",
    aten.sign: "(x > 0) - (x < 0)",
    aten.lt: "x < y",
    aten.le: "x <= y",
    aten.gt: "x > y",
    aten.ge: "x >= y",
    aten.eq: "x == y",
    aten.ne: "x != y",
    aten.isnan: "x != x",
    aten.logical_and: "x and y",
    aten.logical_or: "x or y",
    aten.logical_not: "not x",
    aten.bitwise_and: "x and y",
    aten.bitwise_or: "x or y",
    aten.bitwise_not: "not x",
    aten.abs: "abs(x)",
    aten.round: "round(x)",
    aten.floor: "floor(x)",
    aten.ceil: "ceil(x)",
    aten.relu: "relu(x)",
    aten.exp: "exp(x)",
    aten.expm1: "expm1(x)",
    aten.log: "log(x)",
    aten.log1p: "log1p(x)",
    aten.sin: "sin(x)",
    aten.cos: "cos(x)",
    aten.sqrt: "sqrt(x)",
    aten.rsqrt: "rsqrt(x)",
    aten.tanh: "tanh(x)",
    aten.erf: "erf(x)",
    aten.sigmoid: "sigmoid(x)",
    aten.silu: "silu(x)",
    aten.clone: "x",
    # As in Inductor's own kernels, a value is rounded only where it is stored.
    prims.convert_element_type: "x",
}
"""`x`, `y` and `z` are the first three arguments, and keywords have their own names."""

REDUCTIONS = {
    aten.sum.default: "sum",
    aten.sum.dim_IntList: "sum",
    aten.mean.default: "mean",
    aten.mean.dim: "mean",
    aten.max.default: "max",
    aten.min.default: "min",
    aten.amax.default: "max",
    aten.amin.default: "min",
    aten.argmax.default: "argmax",
    aten.argmin.default: "argmin",
}

IDIOMS = {
    "1 * x": "x",
    "x ** 1": "x",
    "x / 1": "x",
    "x * x * x": "x ** 3",
    "x ** 0.5": "sqrt(x)",
    "x ** -0.5": "rsqrt(x)",
    "x ** -1": "1 / x",
    "min(max(x, y), z)": "clamp(x, y, z)",
    "where(x > 0, x, x * y)": "leaky_relu(x, y)",
    "where(x > 20, x, log1p(exp(x)))": "softplus(x)",
    "x * clamp(x + 3, 0, 6) / 6": "hardswish(x)",
    "x * sigmoid(x)": "silu(x)",
    "x / (1 + exp(-x))": "silu(x)",
    "0.5 * x * (1 + erf(0.7071067811865476 * x))": "gelu(x)",
    "0.5 * x * (1 + erf(x / 1.4142135623730951))": "gelu(x)",
    "0.5 * x * (1 + tanh(0.7978845608028654 * (x + 0.044715 * x ** 3)))": "gelu_tanh(x)",
}
"""What torch or a model spells out, and the shorter and faster way to say it."""
