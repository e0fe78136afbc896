# For quantised operands. Hopper's were chosen on an H100, among layers like those that `gemmary fit` draws.
presets:
  - targets: sm_90a
    when: {element: [f16, bf16], element_b: [u4, s4, e2m1, nf4], scales: [along_k, outer]}
    kernels: &converting
      # With few tokens, converting sets the pace, so every consumer has its own columns.
      - {operands: swapped, tile: [32x128x256, 32x192x256, 64x128x256, 128x128x128], split_k: cluster}
      - {operands: swapped, tile: [64x256x128, 128x192x128, 192x192x64]}
      - {operands: swapped, tile: [256x128x64, 192x128x128, 160x256x64], cluster: 1x2}
  - targets: sm_90a
    when: {element: [f16, bf16], converts: "yes", scales: [along_k, outer], layout_d: row, accumulator: f32}
    kernels: *converting
  - targets: sm_90a
    when: {element: [f16, bf16], converts: "yes", layout_a: row, layout_b: col, layout_d: row, accumulator: f32}
    kernels:
      - {operands: swapped, tile: [32x128x256, 128x128x128], split_k: cluster}
      - {operands: swapped, tile: [64x256x128, 128x192x128, 192x192x64]}
      - {operands: swapped, tile: 256x128x64, cluster: 1x2}
  - targets: sm_90a
    when: {element: [e4m3, e5m2, s8, u8], scales: outer, math: fast_accum}
    kernels: &unpromoted
      - {operands: swapped, tile: 64x64x256, split_k: cluster}
      - {tile: 64x32x256, split_k: cluster}
      - {tile: [64x48x256, 64x80x256]}
      - {operands: swapped, tile: 256x128x128, cluster: 1x2}
      - {operands: swapped, tile: [192x192x128, 160x256x128], cluster: 2x1}
      # Two warpgroups that take turns hide the scaling of each other's sums.
      - {operands: swapped, tile: 128x128x128, warp_tile: 128x128x128, cluster: 2x1}
      - {tile: 128x128x128, warp_tile: 128x128x128, cluster: 1x2}
  - targets: sm_90a
    when: {element: [s8, u8], element_b: [s8, u8], scales: outer}
    kernels: *unpromoted
  - targets: sm_90a
    when: {element: [e4m3, e5m2, s8, u8], scales: [along_k, outer]}
    kernels:
      - {operands: swapped, tile: 64x64x256, split_k: cluster}
      - {operands: swapped, tile: [64x128x256, 128x128x128]}
      # A stage fewer leaves room to stage all of the tile's D at once.
      - {tile: 256x128x128, cluster: 1x2, stages: 3}
      - {tile: 128x192x128, cluster: 1x2}
      - {tile: [192x128x128, 128x128x128, 128x64x128, 64x64x256, 64x48x256]}

  - targets: &portable [sm_80, sm_86, sm_87, sm_89, sm_90a, sm_100, sm_110, sm_120]
    when: {element: [f16, bf16], scales: [along_k, outer]}
    kernels:
      - {mainloop: multistage, tile: 128x128x64, warp_tile: 128x32x64}
      - {mainloop: multistage, tile: 16x128x128, warp_tile: 16x32x128, stages: 4}
  - targets: *portable
    when: {scales: [along_k, outer]}
    kernels:
      - {mainloop: multistage, tile: 128x64x128, warp_tile: 64x32x128}
      - {mainloop: multistage, tile: 16x128x128, warp_tile: 16x32x128, stages: 4}
