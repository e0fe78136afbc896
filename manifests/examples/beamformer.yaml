format: 1
operations:
  beamform:
    summary: Beams from steering vectors and antennas' samples, with the power in each.
    element: c32
    layout_a: col
    layout_b: row
    transform_a: conjugate
    epilogue:
      d: acc
      outputs:
        power: row_sum(real(acc * conj(acc)))
