format: 1
operations:
  dequantise:
    summary: An int8 product with a scale for each token and each channel.
    element: s8
    output: f16
    layout_b: col
    epilogue:
      inputs: {token_scale: per_row, channel_scale: per_column}
      d: acc * token_scale * channel_scale

  requantise:
    summary: An int8 layer whose result is int8 again. Conversion rounds and saturates.
    element: s8
    output: s8
    layout_b: col
    epilogue:
      inputs:
        bias: {shape: per_column, element: s32}
        scale: per_column
        zero_point: scalar
      d: round((acc + bias) * scale) + zero_point

  fp8_with_amax:
    summary: An fp8 result, and the largest magnitude from which to choose the next scale.
    element: bf16
    output: e4m3
    layout_b: col
    epilogue:
      inputs: {scale: scalar}
      d: acc * scale
      outputs:
        amax: max(abs(acc))

  gelu_for_training:
    summary: GELU, keeping the pre-activation that its gradient needs.
    element: bf16
    layout_b: col
    epilogue:
      inputs: {bias: per_column}
      let:
        z: acc + bias
      d: gelu(z)
      outputs:
        pre_activation: z

  squared_distances:
    summary: Between A's rows and B's columns, given their squared norms; and each row's nearest.
    element: f32
    layout_b: col
    epilogue:
      inputs: {norms_a: per_row, norms_b: per_column}
      let:
        distance: max(norms_a + norms_b - 2 * acc, 0)
      d: distance
      outputs:
        nearest: row_min(distance)

  causal_scores:
    summary: Attention scores in which no token sees a later one.
    element: f16
    layout_b: col
    epilogue:
      d: where(column <= row, alpha * acc, d_min)
