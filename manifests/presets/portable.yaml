# A variant takes the first preset, by file name and then from the top, that fits it.
# sm_103 takes sm_100's, and sm_121 takes sm_120's.
presets:
  - targets: &all [sm_70, sm_75, sm_80, sm_86, sm_87, sm_89, sm_90a, sm_100, sm_110, sm_120]
    when: {converts: "yes"}
    kernels:
      - {mainloop: pipelined, tile: [128x128x32, 32x64x64]}

  # 16-bit floats.
  - targets: [sm_70, sm_75]
    when: {element: f16}
    kernels:
      - {mainloop: pipelined, tile: [128x256x32, 128x128x32, 64x64x32]}
  - targets: [sm_80, sm_87, sm_100, sm_110]
    when: {element: [f16, bf16]}
    kernels:
      - {tile: 128x256x64, stages: 3}
      - {tile: [128x128x32, 64x64x64], stages: 4}
  - targets: [sm_86, sm_89, sm_120]
    when: {element: [f16, bf16]}
    kernels:
      - {tile: [128x256x32, 128x128x32, 64x64x64], stages: 3}

  # Complex numbers.
  - targets: *all
    when: {element: c32}
    kernels:
      - {tile: 64x64x32}
  - targets: *all
    when: {element: c64, math: native}
    kernels:
      - {tile: 64x64x16, warp_tile: 32x32x16}
      - {tile: 32x32x16, warp_tile: 32x16x16}
  - targets: *all
    when: {element: c64}
    kernels:
      - {tile: 64x64x16}
  - targets: [sm_80, sm_100]
    when: {element: c128}
    kernels:
      - {op_class: tensorop, tile: [64x32x16, 32x32x16]}
  - targets: *all
    when: {element: c128}
    kernels:
      - {op_class: simt, tile: 32x32x8}

  # f32 and f64.
  - targets: *all
    when: {element: f32, math: split}
    kernels:
      - {tile: 64x64x32}
  - targets: *all
    when: {math: tf32}
    kernels:
      - {tile: [128x128x16, 64x64x32], stages: 4}
  - targets: *all
    when: {element: f32}
    kernels:
      - {tile: 128x64x16, warp_tile: 64x32x16}
      - {tile: [64x64x16, 32x32x16], warp_tile: 32x32x16}
  - targets: [sm_80, sm_100]
    when: {element: f64}
    kernels:
      - {op_class: tensorop, tile: [64x128x16, 32x32x16], stages: 4}
  - targets: *all
    when: {element: f64}
    kernels:
      - {op_class: simt, tile: 64x64x8}

  # 8 bits and fewer. Tensor cores want K contiguous, so the other layouts get one kernel.
  - targets: sm_70
    when: {element: [s8, u8]}
    kernels:
      - {op_class: simt, tile: 128x128x32}
  - targets: *all
    when: {element: [s8, u8, e4m3, e5m2], layout_a: row, layout_b: col}
    kernels:
      - {tile: [128x128x64, 64x64x128]}
  - targets: *all
    when: {element: [s8, u8, e4m3, e5m2]}
    kernels:
      - {tile: 128x128x64, warp_tile: 64x32x64}
  - targets: *all
    when: {element: [s4, u4]}
    kernels:
      - {tile: 128x128x128}
  - targets: *all
    when: {element: b1}
    kernels:
      - {tile: 128x128x512}
