// Each probe uses some of arch/ and reports what it saw. It runs as two blocks of 128 threads, in
// one cluster. `in` is 64 by 64 words; `out` has a row of 64 for each thread.
#pragma once

#include "arch/async_copy.cuh"
#include "arch/counter.cuh"
#include "arch/matrix_copy.cuh"
#include "arch/mbarrier.cuh"
#include "arch/mma.cuh"
#include "arch/numeric.cuh"
#include "arch/thread.cuh"
#include "arch/tma.cuh"
#include "arch/wgmma.cuh"
#include "layout/vector.cuh"

using namespace gemmary;

struct Params {
  TensorMap in_map, out_map;
  Matrix<u32> in, out;
};

struct Probe {
  const Params& params;
  int thread = arch::thread_index(), block = arch::block_index();
  Shared tile{0}, barrier{16384};
  int reported = 0;

  GEMMARY_DEVICE u32* input_at(int index) const { return params.in.data + index % 4096; }
  GEMMARY_DEVICE u32 input(int index) const { return arch::load_global<u32>(input_at(index)); }

  template <class T>
  GEMMARY_DEVICE void report(T value) {
    const u32 bits = bit_cast<Unsigned<sizeof(T)>>(value);
    arch::store_global(params.out.address({}, {128 * block + thread, reported++}), bits);
  }

  GEMMARY_DEVICE void fill_tile() {
    for (int i = thread; i < 4096; i += 128) arch::store_shared(tile + 4 * i, input(i + block));
    arch::fence_async_proxy();
    arch::sync_block();
  }

  GEMMARY_DEVICE void report_tile(int words) {
    for (int i = thread; i < words; i += 128) report(arch::load_shared<u32>(tile + 4 * i));
  }

  GEMMARY_DEVICE void prepare_barrier(int arrivals) {
    if (thread == 0) arch::barrier_init(barrier, arrivals);
    arch::fence_barrier_init();
    arch::sync_cluster();
  }

  GEMMARY_DEVICE void identity() {
    arch::admit_next_kernel();
    arch::await_previous_kernel();
    u32 count = arch::block_count();
    arch::pin(count);
    report(thread);
    report(block);
    report(count);
  }

  GEMMARY_DEVICE void shuffles() {
    report(arch::shuffle(input(thread), input(thread + 128) % 32));
    report(arch::shuffle(input(thread), input(thread + 128) % 8, 8));
    int elected = arch::elect_lane(), total = 0;
    for (int lane = 0; lane < 32; ++lane) total += arch::shuffle(elected, lane);
    report(total);
    report(u32(arch::any_lane(input(thread) % 40 == 0)));
    report(arch::lanes_where(input(thread) % 2));
    report(arch::count_bits(input(thread)));
    arch::expect_within("thread", 0, thread, 0, 127);
  }

  GEMMARY_DEVICE void thread_barriers() {
    arch::store_shared(tile + 4 * thread, input(thread));
    arch::sync_warp();
    report(arch::load_shared<u32>(tile + 4 * (thread ^ 31)));
    arch::sync_threads(1 + thread / 64, 64);
    report(arch::load_shared<u32>(tile + 4 * (thread ^ 63)));
    if (thread < 64) {
      arch::arrive_among(3, 128);
    } else {
      arch::sync_threads(3, 128);
      report(arch::load_shared<u32>(tile + 4 * (thread - 64)));
    }
    arch::sync_block();
    report(arch::load_shared<u32>(tile + 4 * (thread ^ 127)));
  }

  GEMMARY_DEVICE void register_moves() {
    const u32 kept = input(thread);
    arch::release_registers<24>();
    arch::claim_registers<24>();
    report(kept);
  }

  GEMMARY_DEVICE void conversions() {
    for (int i = thread + 128 * block; i < 1024; i += 256) {
      const f32 x = bit_cast<f32>(input(i));
      const u32 bits = input(i + 1024);
      report(arch::narrow<f16>(x));
      report(arch::narrow<bf16>(x));
      report(arch::narrow<e4m3>(x));
      report(arch::narrow<e5m2>(x));
      report(arch::narrow_pair<f16>(x, 1.5f));
      report(arch::narrow_pair<bf16>(-1.5f, x));
      report(arch::round_to_s32(x));
      report(arch::round_to_s32(f64(x)));
      // Through narrow, since NaN has many spellings.
      report(arch::narrow<bf16>(arch::abs(x)));
      report(arch::narrow<f16>(arch::widen(f16{u16(bits)})));
      report(arch::narrow<bf16>(arch::widen(bf16{u16(bits)})));
      report(arch::narrow<f16>(arch::widen(e4m3{u8(i)})));
      report(arch::narrow<f16>(arch::widen(e5m2{u8(i)})));
    }
  }

  GEMMARY_DEVICE void pairs() {
    for (int i = thread + 128 * block; i < 1024; i += 256) {
      const u32 a = input(i), b = input(i + 1024), c = input(i + 2048);
      report(arch::select_bytes(a, b, c & 0xffff7777));
      report(arch::mask_or(a, b, c));
      // With no NaN, which has many spellings, and no sum that is rounded twice by the twin.
      report(arch::multiply_add_pairs<f16>(a & 0xbfffbfff, b & 0xbfffbfff, 0x80008000));
      report(arch::multiply_add_pairs<bf16>(a & 0x81c081c0, 0x7e807e80, 0x80008000));
      report(arch::multiply_add_pairs<bf16>(0x43004300 | a & 0x00ff00ff, 0xbf80bf80, 0x43084308));
      report(arch::widen_e4m3_pair(a & 0xfef7));
    }
  }

  GEMMARY_DEVICE void approximations() {
    for (int i = thread + 128 * block; i < 1024; i += 256) {
      const f32 x = bit_cast<f32>(input(i));
      arch::prefetch_line(input_at(i));
      arch::prefetch_line_to_l1(input_at(i));
      report(arch::exp(x));
      report(arch::log(x));
      report(arch::sqrt(x));
      report(arch::hypot(x, x / 3));
      report(arch::tanh(x));
      report(arch::erf(x));
      report(arch::rsqrt(x));
      report(arch::round(x));
      report(arch::fast_exp2(x));
      report(arch::fast_reciprocal(x));
      report(f32(arch::fast_exp2(f64(x))));
      report(f32(arch::fast_reciprocal(f64(x))));
    }
  }

  GEMMARY_DEVICE void more_approximations() {
    for (int i = thread + 128 * block; i < 1024; i += 256) {
      const f32 x = bit_cast<f32>(input(i));
      report(arch::sin(x));
      report(arch::cos(x));
      report(arch::floor(x));
      report(arch::ceil(x));
      report(arch::log1p(x));
      report(arch::expm1(x));
      report(arch::pow(x, 0.75f));
      report(arch::fmod(x, 0.3f));
      report(arch::max_or_nan(1, x));
      report(arch::min_or_nan(1, x));
    }
  }

  GEMMARY_DEVICE void matrix_copies() {
    fill_tile();
    u32 plain[4], transposed[4];
    arch::load_matrices<false>(plain, tile + 48 * thread);
    arch::load_matrices<true>(transposed, tile + 48 * thread);
    for (int i = 0; i < 4; ++i) report(plain[i]), report(transposed[i]);
    arch::sync_block();
    arch::store_matrices<false>(tile + 16 * (thread ^ 5), transposed);
    arch::sync_block();
    report_tile(512);
    arch::sync_block();
    arch::store_matrices<true>(tile + 16 * (thread ^ 3), plain);
    arch::sync_block();
    report_tile(512);
  }

  GEMMARY_DEVICE void barrier_phases() {
    prepare_barrier(256);
    arch::barrier_wait(barrier, 1);
    for (int phase = 0; phase < 3; ++phase) {
      arch::store_shared(tile + 4 * (128 * phase + thread), input(thread + phase));
      arch::barrier_arrive(barrier);
      arch::barrier_arrive_at(barrier, block ^ 1);
      arch::barrier_wait(barrier, phase % 2);
      report(arch::load_shared<u32>(tile + 4 * (128 * phase + 127 - thread)));
      arch::sync_cluster();
    }
  }

  // The box has 16 rows, and hangs over the matrix's corner.
  GEMMARY_DEVICE void box_load(int columns) {
    prepare_barrier(1);
    if (thread == 0) {
      arch::prefetch_map(params.in_map);
      arch::prefetch_box({params.in_map, {}, {53, 60}, block == 1});
      arch::barrier_arrive_expecting(barrier, 64 * columns);
      arch::load_box(tile, {params.in_map, {}, {53 * block, 60 * block}, block == 1}, barrier);
    }
    arch::barrier_wait(barrier, 0);
    report_tile(16 * columns);
  }

  GEMMARY_DEVICE void box_multicast(int columns) {
    prepare_barrier(1);
    if (thread == 0) {
      arch::barrier_arrive_expecting(barrier, 128 * columns);
      arch::multicast_box(tile + 64 * columns * block,
                          {params.in_map, {}, {7 * block, 4}, block == 1}, barrier, 3);
    }
    arch::barrier_wait(barrier, 0);
    report_tile(32 * columns);
    arch::sync_cluster();
  }

  GEMMARY_DEVICE void box_store(int) {
    fill_tile();
    if (thread == 0) {
      arch::store_box({params.out_map, {}, {250 * block, 60 * block}}, tile);
      arch::commit_box_stores();
      arch::await_box_stores<0>();
    }
  }

  GEMMARY_DEVICE void async_copies() {
    arch::copy_async<16>(tile + 16 * thread, input_at(4 * thread), thread % 17);
    arch::commit_copies();
    arch::copy_async<8>(tile + 2048 + 8 * thread, input_at(2 * thread), thread % 9);
    arch::copy_async<4>(tile + 3072 + 4 * thread, input_at(thread), thread % 5);
    arch::commit_copies();
    arch::await_copies<1>();
    report(arch::load_shared<u32>(tile + 16 * thread));
    arch::await_copies<0>();
    arch::sync_block();
    report_tile(896);
  }

  GEMMARY_DEVICE void copies_that_arrive() {
    if (thread == 0) arch::barrier_init(tile + 4096, 128);
    arch::sync_block();
    arch::copy_async<16>(tile + 16 * thread, input_at(4 * thread), 16);
    arch::arrive_after_copies(tile + 4096);
    arch::barrier_wait(tile + 4096, 0);
    report(arch::load_shared<u32>(tile + 16 * (thread ^ 127)));
  }

  GEMMARY_DEVICE void remote_loads() {
    fill_tile();
    arch::sync_cluster();
    report(arch::load_shared_at<Vector<u32, 4>>(tile + 16 * thread, block ^ 1)[3]);
    report(arch::load_shared_at<Vector<u32, 2>>(tile + 8 * thread, block)[1]);
    arch::sync_cluster();
  }

  // The warps take turns, last first, at a counter in a spare word of `out`.
  GEMMARY_DEVICE void counters() {
    s32* counter = reinterpret_cast<s32*>(params.out.data + 63);
    const int start = arch::read_count(counter);
    arch::sync_cluster();
    if (thread % 32) return;
    arch::await_count(counter, start + 7 - 4 * block - thread / 32);
    report(arch::count_up(counter) - start);
  }

  GEMMARY_DEVICE void thread_products() {
    const u32 a = input(thread), b = input(thread + 128), c = input(thread + 256);
    report(arch::dot_add<s8, s8>(a, b, c));
    report(arch::dot_add<s8, u8>(a, b, c));
    report(arch::dot_add<u8, s8>(a, b, c));
    report(arch::dot_add<u8, u8>(a, b, c));
    const f32 x = s8(a) / 8.f, y = s8(b) / 8.f, z = s8(c) / 8.f;
    report(arch::multiply_add(x, y, z));
    report(f32(arch::multiply_add(f64(x), f64(y), f64(z))));
    report(arch::multiply_add(arch::narrow<f16>(x), arch::narrow<f16>(y), arch::narrow<f16>(z)));
    report(arch::round_to_tf32(a & 0xbfffffff) >> 13);
    report(arch::round_to_tf32(b & 0xbfffe000 | 0x1000) >> 13);
  }

  template <class Instruction>
  GEMMARY_DEVICE void mma() {
    using Operand = typename Instruction::OperandRegister;
    Operand operands[12];
    for (int i = 0; i < 12; ++i) {
      operands[i] = arch::load_global<Operand>(input_at((12 * thread + i) * sizeof(Operand) / 4));
    }
    typename Instruction::Register sums[Instruction::kRegisters] = {};
    Instruction::issue(sums, operands, operands + 8);
    Instruction::issue(sums, operands + 4, operands);
    for (auto sum : sums) report(Either<sizeof(sum) == 8, f32, decltype(sum)>(sum));
  }

  template <class Instruction>
  GEMMARY_DEVICE void wmma() {
    fill_tile();
    u32 a[8], b[8];
    Instruction::load_a(a, tile + thread / 32 * 1024, 24);
    Instruction::load_b(b, tile + 8192, 40);
    typename Instruction::Register sums[Instruction::kRegisters] = {};
    Instruction::issue(sums, a, b);
    arch::sync_block();
    Instruction::store(tile + thread / 32 * 1024, 16, sums);
    arch::sync_block();
    report_tile(1024);
  }

  template <class Instruction, int Span>
  GEMMARY_DEVICE void wgmma() {
    fill_tile();
    typename Instruction::Register sums[Instruction::kRegisters] = {};
    const u64 a = arch::describe_operand<Span, 16 * Span>(tile);
    const u64 b = arch::describe_operand<Span, 16 * Span>(tile + 8192);
    arch::wgmma_fence();
    Instruction::template issue<64>(sums, b, b, true);
    Instruction::template issue<64>(sums, a, b, false);
    Instruction::template issue<64>(sums, b, a, true);
    arch::wgmma_commit();
    arch::wgmma_wait<0>();
    for (auto& sum : sums) arch::pin(sum), report(sum);
  }

  template <class Instruction>
  GEMMARY_DEVICE void wgmma_from_registers() {
    fill_tile();
    f32 sums[Instruction::kRegisters] = {};
    u32 a[4];
    for (int i = 0; i < 4; ++i) arch::pin(a[i] = input(4 * thread + i));
    arch::wgmma_fence();
    Instruction::template issue<64>(sums, a, arch::describe_operand<128, 2048>(tile + 8192), true);
    arch::wgmma_commit();
    arch::wgmma_wait<0>();
    for (auto& sum : sums) arch::pin(sum), report(sum);
  }
};
