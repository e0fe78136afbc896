# Chosen on an H100, among the problems that `gemmary fit` draws: each is the best for some.
presets:
  - targets: sm_90a
    when: {element: [f16, bf16], converts: "no", interleaved: "no", only_reduces: "yes"}
    kernels:
      # With no D to store, the epilogue's own time is what there is to hide.
      - {tile: 128x192x64, warp_tile: 128x192x64, cluster: [2x1, 1x2]}
      - {tile: 192x128x64, warp_tile: 192x128x64, cluster: 1x2}
      - {tile: 64x256x64, warp_tile: 64x256x64}
      - {tile: [128x64x64, 64x64x128, 64x32x128]}
  # Taking turns hides the stores of a mirror image, and a square cluster suits the diagonal.
  - targets: sm_90a
    when: {element: [f16, bf16], triangle: mirrored, converts: "no", interleaved: "no", output_bits: "16"}
    kernels:
      - {tile: 128x128x64, warp_tile: 128x128x64, cluster: 2x2}
      - {tile: 256x128x64, cluster: 1x2}
      - {tile: [192x192x64, 128x128x64, 64x64x64]}
  - targets: sm_90a
    when: {element: f64, triangle: [lower, upper, mirrored]}
    kernels:
      - {tile: 64x64x32, warp_tile: 32x32x32, instruction: 16x8x16}
      - {tile: 32x32x32, warp_tile: 16x16x32, stages: 4}
  - targets: sm_90a
    when: {element: c128, math: [native, split], triangle: [lower, upper, mirrored]}
    kernels:
      - {tile: 64x64x16, warp_tile: 32x32x16, instruction: 16x8x4}
      - {tile: 32x32x32, warp_tile: 16x16x16, instruction: 16x8x4}
  - targets: sm_90a
    when: {element: [f16, bf16], layout_a: row, converts: "no", interleaved: "no", output_bits: "16"}
    kernels:
      # These fit any m. A cluster's rows must divide the rows of tiles, and 1x4 suits odd counts.
      - {operands: swapped, tile: 256x128x64, cluster: [1x1, 2x1, 2x2, 1x4]}
      - {operands: swapped, tile: [192x192x64, 160x256x64], cluster: 2x1}
      - {operands: swapped, tile: 128x64x128}
      # Several widths, so that one of them fills the last wave.
      - {tile: [128x256x64, 128x224x64, 128x192x64], cluster: 2x1}
      - {tile: 128x64x64, cluster: [1x1, 1x2]}
      # One warpgroup to a tile, and two that take turns, so that each hides the other's epilogue.
      - {operands: swapped, tile: 192x128x64, warp_tile: 192x128x64, cluster: 1x2}
      - {operands: swapped, tile: 128x128x64, warp_tile: 128x128x64, cluster: 2x1}
      - {tile: 128x128x64, warp_tile: 128x128x64, cluster: [1x1, 1x2]}
      - {tile: [64x64x64, 64x80x128, 64x64x128, 64x48x128, 64x32x128]}
      # A small problem cannot afford a second launch.
      - {tile: [64x64x128, 64x32x128], split_k: cluster}
  # A swapped kernel would have to repack this A.
  - targets: sm_90a
    when: {element: [f16, bf16], converts: "no", interleaved: "no", output_bits: "16"}
    kernels:
      - {tile: [128x256x64, 128x224x64, 128x192x64, 192x192x64], cluster: 2x1}
      - {tile: 128x128x64, cluster: [2x1, 2x2]}
      - {tile: 128x64x64, cluster: [1x1, 1x2]}
      - {tile: 128x96x64}
      - {tile: 128x128x64, warp_tile: 128x128x64, cluster: 1x2}
      - {tile: 128x160x64, warp_tile: 128x160x64, cluster: 2x1}
      - {tile: [64x64x64, 64x64x128, 64x32x128]}
      - {tile: [192x192x64, 64x32x128], split_k: cluster}
  - targets: sm_90a
    when: {element: [f16, bf16], converts: "no", interleaved: "no"}
    kernels:
      - {tile: [128x256x64, 128x128x64], cluster: 2x1}
      - {tile: 64x64x128}
  # wgmma reads these elements only along K. Other layouts are repacked for the same kernel.
  - targets: sm_90a
    when: {element: [e4m3, e5m2], math: native, layout_a: row, layout_b: col, interleaved: "no"}
    kernels:
      - {tile: [256x128x128, 128x192x128], cluster: 1x2}
      - {tile: [128x128x128, 64x64x128]}
  - targets: sm_90a
    when: {element: [e4m3, e5m2, s8, u8], layout_a: row, layout_b: col, converts: "no", interleaved: "no"}
    kernels:
      - {tile: 128x256x128, cluster: 2x1}
      - {tile: [128x128x128, 64x64x128]}
  - targets: sm_90a
    when: {element: [e4m3, e5m2, s8, u8], converts: "no", interleaved: "no"}
    kernels:
      - {tile: 128x128x128}
  # Only a swapped kernel reads this B in place.
  - targets: sm_90a
    when: {element: f32, math: tf32, layout_a: row, layout_b: row, layout_d: row, interleaved: "no", ranges: "1"}
    kernels:
      - {operands: swapped, tile: 192x192x32, cluster: 2x1}
      - {operands: swapped, tile: [256x128x32, 128x128x32, 64x128x32]}
  - targets: sm_90a
    when: {element: f32, math: tf32, interleaved: "no"}
    kernels:
      - {tile: 128x256x32, cluster: 2x1}
      - {tile: 128x64x32}
      # For problems too thin to pay for repacking.
      - {mainloop: multistage, tile: 128x64x32, stages: 4}
  - targets: sm_90a
    when: {element: f32, math: native}
    kernels:
      - {tile: 128x64x16, warp_tile: 64x32x16, stages: 4}
      - {tile: [64x64x16, 32x32x16], warp_tile: 32x32x16, stages: 4}
      # Here and below, alignment 1 is for small problems, which cannot afford to be repacked.
      - {tile: 32x32x16, warp_tile: 32x16x16, stages: 4, alignment: 1}
  - targets: sm_90a
    when: {element: f32, math: split, interleaved: "no"}
    kernels:
      - {tile: [128x128x64, 128x64x64]}
      # For problems too thin to pay for decomposing.
      - {op_class: simt, tile: 64x64x16, warp_tile: 32x32x16, stages: 4}
  - targets: sm_90a
    when: {element: c64, math: split}
    kernels:
      - {tile: 64x64x64, cluster: 2x1}
      - {tile: 64x32x64}
  - targets: sm_90a
    when: {element: c64, math: native}
    kernels:
      - {tile: [64x64x16, 32x64x16, 32x32x16], warp_tile: 32x16x16}
      - {tile: 64x64x16, warp_tile: 32x16x16, alignment: 1}
  - targets: sm_90a
    when: {element: c32}
    kernels:
      - {tile: 64x128x64, cluster: 2x1}
      - {tile: 32x32x64}
  - targets: sm_90a
    when: {element: c128, math: [native, split]}
    kernels:
      - {tile: 64x64x16, warp_tile: 32x32x16, instruction: 16x8x4}
      - {tile: 32x64x16, warp_tile: 16x32x16, instruction: 16x8x8}
      - {tile: 32x32x16, warp_tile: 16x16x16, instruction: 16x8x4, stages: 4}
      # A small problem has too few tiles to fill the card unless its warps also share out K.
      - {tile: 32x32x32, warp_tile: 16x16x16, instruction: 16x8x4}
      - {tile: 16x16x16, warp_tile: 16x8x8, instruction: 16x8x4, stages: 6}
  - targets: sm_90a
    when: {element: c128}
    kernels:
      - {tile: 64x64x32, warp_tile: 16x32x32, instruction: 16x8x4}
      - {tile: 32x64x16, warp_tile: 16x32x16, instruction: 16x8x4}
  - targets: sm_90a
    when: {element: f64}
    kernels:
      - {tile: 128x64x16, warp_tile: 64x32x16, stages: 4}
      - {tile: 64x128x16, warp_tile: 32x32x16, stages: 4}
      - {tile: 64x64x16, warp_tile: 32x32x16, stages: 4, alignment: 1}
      - {tile: 32x64x16, warp_tile: 16x32x16, stages: 4}
      - {tile: 32x32x16, warp_tile: 16x16x16, stages: 4, alignment: [2, 1]}
      - {tile: 16x32x32, warp_tile: 16x16x16, stages: 4, alignment: 1}
      - {tile: 16x16x32, warp_tile: 16x8x16, stages: 4, alignment: 1}
