# These reduce the product as it is computed, and store no D.
format: 1
operations:
  token_loss:
    summary: A language model's head. A label's log-probability is picked - lse.
    element: [bf16, f16]
    layout_b: col
    epilogue:
      inputs: {label: {shape: per_row, element: s64}}
      outputs:
        lse: row_logsumexp(acc)
        picked: row_sum(where(column == label, acc, 0))

  nearest:
    summary: The nearest of B's columns to each of A's rows. norm has each column's sum of squares.
    element: [f16, bf16, f32]
    layout_b: col
    epilogue:
      inputs: {norm: {shape: per_column, element: f32}}
      outputs:
        cluster: row_argmin(norm - 2 * acc)
