# gemmary.matmul declares an operation like these for whatever format it is given.
format: 1
operations:
  linear_int4:
    summary: Four-bit weights with zero points, as GPTQ and AWQ make them.
    element: bf16
    element_b: u4
    scale_b: {block: 128x1, zero_point: true}

  linear_int4_symmetric:
    summary: Four-bit weights with no zero points.
    element: bf16
    element_b: s4
    scale_b: {block: 128x1, element: bf16}

  linear_int8:
    summary: Eight-bit weights, with a scale for each column.
    element: bf16
    element_b: s8
    scale_b: per_column

  block_fp8:
    summary: fp8 in DeepSeek-V3's blocks.
    element: e4m3
    scale_a: 1x128
    scale_b: 128x128

  rowwise_fp8:
    summary: fp8 with a scale for each token and for each of the weight's columns.
    element: e4m3
    math: [native, fast_accum]
    scale_a: per_row
    scale_b: per_column

  rowwise_int8:
    summary: The same in integers.
    element: s8
    scale_a: per_row
    scale_b: per_column

  swiglu_fp8:
    summary: A gated layer in block fp8, whose result is ready to be the next product's A.
    element: e4m3
    scale_a: 1x128
    scale_b: 128x128
    scale_d: 1x128
    epilogue:
      d: silu(acc_left) * acc_right
