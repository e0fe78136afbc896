format: 1
operations:
  gemm:
    summary: D = alpha A B + beta C. This is what gemmary.matmul calls.
    element: [f16, bf16]
    layout_a: [row, col]

  gemm_wide:
    summary: A product of 16-bit floats that keeps its f32 sums.
    element: [f16, bf16]
    output: f32
    layout_a: [row, col]
