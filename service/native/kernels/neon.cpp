// Kernels for 64-bit Arm. One lookup covers up to 64 entries, so nibble codes are the fast ones.
#include <arm_neon.h>

#include "kernels.h"

namespace nearkin {
namespace {

constexpr size_t kLanes = 4, kTileVectors = 4;
#include "vectors.h"

Floats from_bytes(const int8_t* bytes) {
  const int8x8_t four = vreinterpret_s8_s32(vdup_n_s32(load<int32_t>(bytes)));
  return vcvtq_f32_s32(vmovl_s16(vget_low_s16(vmovl_s8(four))));
}

void to_bytes(Ints values, uint8_t* out) {
  const uint16x4_t words = vqmovun_s32((int32x4_t)(values + 128));
  store(out, vget_lane_u32(vreinterpret_u32_u8(vqmovn_u16(vcombine_u16(words, words))), 0));
}

Ints add_products(Ints sums, Ints bytes, const int8_t* weights) {
  for (int i = 0; i < 4; i++) sums += (bytes >> 8 * i & 255) * weights[i];
  return sums;
}

Floats from_halves(const uint16_t* h) { return vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(h))); }
float total(Floats v) { return vaddvq_f32(v); }
float lowest(Floats v) { return vminvq_f32(v); }

uint32_t at_most(Floats a, Floats b) {
  const uint32_t bits[] = {1, 2, 4, 8};
  return vaddvq_u32(vandq_u32(vcleq_f32(a, b), vld1q_u32(bits)));
}

Floats shifted_in(Floats a, Floats b) { return vextq_f32(a, b, 3); }

#include "common.h"

struct Sums {
  uint16x8_t low = {}, high = {};

  void add(uint8x16_t entries) {
    low = vaddw_u8(low, vget_low_u8(entries));
    high = vaddw_high_u8(high, entries);
  }

  void pour(Floats* out) const {
    const uint32x4_t wide[] = {vmovl_u16(vget_low_u16(low)), vmovl_high_u16(low),
                               vmovl_u16(vget_low_u16(high)), vmovl_high_u16(high)};
    for (size_t i = 0; i < 4; i++) out[i] += (Floats)vcvtq_f32_u32(wide[i]);
  }
};

// An index past a quarter's 64 entries leaves its lane as it was.
uint8x16_t look_up(const uint8_t* table, uint8x16_t codes) {
  uint8x16_t found = {};
  for (size_t first = 0; first < 256; first += 64) {
    found = vqtbx4q_u8(found, vld1q_u8_x4(table + first), vsubq_u8(codes, vdupq_n_u8(first)));
  }
  return found;
}

template <bool kNibbles>
void sum_block(const Scan& scan, const uint8_t* codes, size_t rows, Prefetcher& ahead,
               Floats* totals) {
  constexpr size_t kChunk = kNibbles ? kTablesPerChunk / 2 : kTablesPerChunk;
  const uint8_t* table = scan.tables;
  for (size_t done = 0; done < scan.code_bytes; done += kChunk) {
    Sums sums[4];
    for (size_t left = smaller(kChunk, scan.code_bytes - done); left; left--) {
      ahead.step();
      for (size_t quarter = 0; quarter < 4; quarter++) {
        const uint8x16_t code = vld1q_u8(codes + 16 * quarter);
        if (kNibbles) {
          sums[quarter].add(vqtbl1q_u8(vld1q_u8(table), vandq_u8(code, vdupq_n_u8(15))));
          sums[quarter].add(vqtbl1q_u8(vld1q_u8(table + 16), vshrq_n_u8(code, 4)));
        } else {
          sums[quarter].add(look_up(table, code));
        }
      }
      codes += rows, table += kNibbles ? 32 : 256;
    }
    for (size_t quarter = 0; quarter < 4; quarter++) sums[quarter].pour(totals + 4 * quarter);
  }
}

void multiply(const int16_t* input, size_t quads, const uint8_t* matrix, size_t panels,
              int32_t* out) {
  for (size_t part = 0; part < 4 * panels; part++, out += 16) {
    const uint8_t* weights = matrix + part / 4 * quads * 256 + part % 4 * 64;
    int32x4_t sums[4] = {};
    for (size_t quad = 0; quad < quads; quad++, weights += 256) {
      const uint8x16x4_t by_input = vld4q_u8(weights);
      for (size_t i = 0; i < 4; i++) {
        const int8x16_t w = vreinterpretq_s8_u8(veorq_u8(by_input.val[i], vdupq_n_u8(128)));
        const int16x8_t low = vmovl_s8(vget_low_s8(w)), high = vmovl_high_s8(w);
        const int16_t value = input[4 * quad + i];
        sums[0] = vmlal_n_s16(sums[0], vget_low_s16(low), value);
        sums[1] = vmlal_high_n_s16(sums[1], low, value);
        sums[2] = vmlal_n_s16(sums[2], vget_low_s16(high), value);
        sums[3] = vmlal_high_n_s16(sums[3], high, value);
      }
    }
    for (size_t v = 0; v < 4; v++) vst1q_s32(out + 4 * v, sums[v]);
  }
}

}  // namespace

constinit const Kernels kNeon =
    table_of("neon", scan_blocks<sum_block<false>>, scan_blocks<sum_block<true>>, multiply);

}  // namespace nearkin
