presets:
  - targets: sm_90a
    when: {element: [f16, bf16], converts: "no", interleaved: "no", output_bits: "16"}
    kernels:
      - {tile: [128x256x64, 128x224x64, 128x192x64, 128x128x64], cluster: 2x1}
      - {tile: [64x128x64, 64x64x64]}
  - targets: sm_90a
    when: {element: [f16, bf16], converts: "no", interleaved: "no"}
    kernels:
      - {tile: 128x256x64, cluster: 2x1}
      - {tile: [128x128x64, 64x64x64]}
