# yaml-language-server: $schema=gemmary.schema.json
# For completion in your editor: gemmary schema > gemmary.schema.json
format: 1
operations:
  linear_relu:
    summary: A linear layer and ReLU.
    element: f16  # A list, such as [f16, bf16], gives kernels for each.
    layout_b: col  # The transpose of torch's weight.
    epilogue:
      inputs: {bias: per_column}
      d: relu(acc + bias)
    # Leave this out for presets that suit every shape.
    kernels:
      - {tile: 128x128x64}
