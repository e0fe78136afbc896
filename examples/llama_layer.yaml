# A Llama layer's products. RMSNorm only scales each row, so it can come after the product: one
# epilogue leaves each row's sum of squares, and the next one scales by it.
operations:
  rotary_projection:
    summary: Queries, keys and values, as a batch of heads. D and `second` are each head's halves.
    element: bf16
    layout_b: col
    epilogue:
      inputs:
        squares: {shape: per_row, element: f32}
        epsilon: scalar
        turns: {shape: per_row, element: s32}  # 0 for the heads of values
        cosine: matrix
        sine: matrix
      let:
        scale: rsqrt(squares * (1 / k) + epsilon)
        x: scale * acc_left
        y: scale * acc_right
      d: where(turns > 0, x * cosine - y * sine, x)
      outputs:
        second: where(turns > 0, y * cosine + x * sine, y)
    # A tile is no wider than a head.
    kernels: [{tile: [192x128x64, 128x128x64, 64x64x128]}]

  residual_projection:
    summary: A product that is added to the residual stream.
    element: bf16
    layout_b: col
    epilogue:
      inputs: {residual: matrix}
      let: {z: residual + acc}
      d: z
      outputs:
        squares: row_sum(z * z)

  gated_projection:
    summary: SwiGLU of the gate's and the up projection's weights.
    element: bf16
    layout_b: col
    epilogue:
      inputs:
        squares: {shape: per_row, element: f32}
        epsilon: scalar
      let:
        scale: rsqrt(squares * (1 / k) + epsilon)
      d: silu(scale * acc_left) * (scale * acc_right)
