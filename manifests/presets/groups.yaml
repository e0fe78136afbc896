# For grouped products. Hopper's were chosen on an H100, among layers that are in no stock suite.
presets:
  - targets: sm_90a
    when: {cuts: rows, element: [f16, bf16], converts: "no", ranges: "2"}
    kernels:
      - {operands: swapped, tile: [128x128x64, 160x256x64]}
      - {tile: [64x64x128, 128x256x64]}
  - targets: sm_90a
    when: {cuts: rows, element: [f16, bf16], converts: "no"}
    kernels:
      - {operands: swapped, tile: [64x64x128, 64x128x128]}
      # Groups are seldom whole tiles, so a straight tile or a tall cluster would often idle.
      - {operands: swapped, tile: [192x128x64, 256x128x64], cluster: 1x2}
  - targets: sm_90a
    when: {cuts: rows, element: [f16, bf16], ranges: "2"}
    kernels:
      - {operands: swapped, tile: [32x256x128, 64x128x128, 64x256x128, 160x256x64]}
  - targets: sm_90a
    when: {cuts: rows, element: [f16, bf16]}
    kernels:
      - {operands: swapped, tile: [16x192x256, 32x128x256, 64x192x256, 128x192x128]}
      - {operands: swapped, tile: 256x128x64, cluster: 1x2}
  - targets: sm_90a
    when: {cuts: rows, element: [e4m3, e5m2, s8, u8], converts: "no"}
    kernels:
      - {operands: swapped, tile: [32x64x256, 64x128x256]}
      - {tile: [128x128x128, 128x192x128, 192x128x128], cluster: 1x2}
      - {tile: 128x192x128}
  - targets: sm_90a
    when: {cuts: k, element: [f16, bf16], converts: "no", ranges: "1"}
    kernels:
      - {tile: 128x256x64, cluster: 1x2}

  - targets: &portable [sm_80, sm_86, sm_87, sm_89, sm_90a, sm_100, sm_110, sm_120]
    when: {cuts: rows, element: [f16, bf16], scales: [along_k, outer]}
    kernels:
      - {mainloop: multistage, tile: 128x128x64, warp_tile: 128x32x64}
      - {mainloop: multistage, tile: 16x128x128, warp_tile: 16x32x128, stages: 4}
  - targets: *portable
    when: {cuts: rows, scales: [along_k, outer]}
    kernels:
      - {mainloop: multistage, tile: 128x64x128, warp_tile: 64x32x128}
      - {mainloop: multistage, tile: 16x128x128, warp_tile: 16x32x128, stages: 4}
  - targets: *portable
    when: {cuts: rows, element: [f16, bf16], converts: "no"}
    kernels:
      - {mainloop: multistage, tile: 128x128x32, warp_tile: 64x64x32, stages: 4}
      - {mainloop: multistage, tile: 16x128x64, warp_tile: 16x32x64, stages: 4}
