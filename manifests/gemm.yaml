# gemmary.matmul calls the first of these, and then gemm_complex, that takes its operands.
format: 1
operations:
  gemm:
    summary: D = alpha A B + beta C, for every real element.
    element: [f16, bf16, f32, f64, e4m3, e5m2, s8, u8, s4, u4, b1]
    math: [native, tf32, split, fast_accum, xor_popc, and_popc]
    layout_a: [row, col]

  gemm_wide:
    summary: A product of 16-bit floats that keeps its f32 sums.
    element: [f16, bf16]
    output: f32
    layout_a: [row, col]

  gemm_mixed:
    summary: 16-bit activations by 8-bit integer weights with no scales.
    element: [f16, bf16]
    element_b: [s8, u8]
