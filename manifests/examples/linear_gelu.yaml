format: 1
operations:
  linear_gelu:
    summary: The first layer of a transformer's feed-forward block.
    element: [f16, bf16]
    layout_b: col
    epilogue:
      inputs: {bias: per_column}
      d: gelu_tanh(acc + bias)
