# gemmary.grouped_matmul declares an operation like these for whatever it is given.
format: 1
operations:
  grouped_gemm:
    summary: A product for each group of rows, or for each range of K.
    kind: gemm_grouped
    element: bf16

  grouped_swiglu:
    summary: The gate and up projections of a layer of experts.
    kind: gemm_grouped
    cuts: rows
    element: bf16
    layout_b: col
    epilogue:
      d: silu(acc_left) * acc_right

  grouped_int4:
    summary: Experts of four-bit weights with zero points.
    kind: gemm_grouped
    element: bf16
    element_b: u4
    scale_b: {block: 128x1, zero_point: true, element: [bf16, f16]}

  grouped_block_fp8:
    summary: Experts of fp8, in DeepSeek-V3's blocks.
    kind: gemm_grouped
    element: e4m3
    scale_a: 1x128
    scale_b: 128x128
