format: 1
operations:
  bias_add:
    summary: A linear layer.
    element: [bf16, f16]
    layout_b: col
    epilogue:
      inputs: {bias: per_column}
      d: acc + bias

  bias_gelu:
    summary: A linear layer and GELU.
    element: [bf16, f16]
    layout_b: col
    epilogue:
      inputs: {bias: per_column}
      d: gelu_tanh(acc + bias)
    # With the warp tile as the whole tile, one warpgroup's epilogue overlaps the other's mainloop.
    kernels: &kernels
      - {mainloop: warp_specialized, tile: 128x192x64, cluster: 2x1}
      - {mainloop: warp_specialized, tile: 128x128x64, warp_tile: 128x128x64, cluster: [1x1, 1x2]}
      - {tile: 64x64x64, split_k: parallel}

  bias_relu:
    summary: A linear layer and ReLU.
    element: [bf16, f16]
    layout_b: col
    epilogue:
      inputs: {bias: per_column}
      d: relu(acc + bias)
    kernels: *kernels

  bias_residual:
    summary: A linear layer, added to a residual stream.
    element: [bf16, f16]
    layout_b: col
    epilogue:
      inputs: {bias: per_column, other: matrix}
      d: acc + bias + other
    kernels: *kernels

  bias_silu_gate:
    summary: A linear layer that gates another matrix.
    element: [bf16, f16]
    layout_b: col
    epilogue:
      inputs: {bias: per_column, other: matrix}
      d: silu(acc + bias) * other
    kernels: *kernels

  swiglu:
    summary: The left half of B's columns gates the right half.
    element: [bf16, f16]
    layout_b: col
    epilogue:
      d: silu(acc_left) * acc_right
    kernels:
      - {mainloop: warp_specialized, tile: 128x128x64, warp_tile: 128x128x64, cluster: 1x2}
      - {tile: 64x64x64, split_k: parallel}

  row_sum_of_squares:
    summary: A product, with what RMS normalisation needs to know about each row.
    element: [bf16, f16]
    layout_b: col
    epilogue:
      d: acc
      outputs:
        sum_of_squares: row_sum(acc * acc)
    kernels: *kernels
