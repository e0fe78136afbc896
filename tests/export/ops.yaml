operations:
  plain:
    element: [f16, s8]
    layout_b: [col, row]
  by_columns: {element: f32, math: [tf32, split], layout_a: col, layout_d: col}
  residues: {element: f64, math: split}
  hermitian: {element: c64, transform_a: conjugate, triangle: mirrored}
  lower: {element: bf16, triangle: lower}
  gated:
    element: bf16
    layout_b: [col, row]
    epilogue: {d: alpha * silu(acc_left) * acc_right}
  fused:
    element: f16
    epilogue:
      inputs: {bias: per_column, weight: per_row, other: matrix, gain: scalar}
      d: gain * relu(acc + bias) * weight + other
      outputs: {before: acc, total: column_sum(acc), peak: max(acc)}
  loss:
    element: bf16
    epilogue:
      inputs: {label: {shape: per_row, element: s64}}
      outputs:
        lse: row_logsumexp(acc)
        picked: row_sum(where(column == label, acc, 0))
  experts:
    kind: gemm_grouped
    element: bf16
    cuts: [rows, k]
    layout_b: col
    epilogue: {inputs: {bias: per_column}, d: acc + bias}
