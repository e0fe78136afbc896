format: 1
operations:
  gemm_complex:
    summary: D = alpha A B + beta C, in complex numbers.
    element: [c64, c128, c32]
    math: [native, tf32, split, 3m]
    layout_a: [row, col]
