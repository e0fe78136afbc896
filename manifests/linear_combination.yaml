# CUTLASS 2.0's four epilogues.
format: 1
operations:
  linear_combination:
    summary: CUTLASS's LinearCombination.
    element: f16
    epilogue: linear_combination
    kernels: &kernels
      - {tile: [128x128x64, 64x64x64], split_k: parallel}

  linear_combination_relu:
    summary: CUTLASS's LinearCombinationRelu.
    element: f16
    epilogue: linear_combination_relu
    kernels: *kernels

  linear_combination_clamp:
    summary: CUTLASS's LinearCombinationClamp, from s8 to s8.
    element: s8
    output: s8
    layout_b: col
    epilogue: linear_combination_clamp
    kernels: *kernels

  convert:
    summary: CUTLASS's Convert, which only rounds the sums.
    element: f16
    epilogue: convert
    kernels: *kernels
