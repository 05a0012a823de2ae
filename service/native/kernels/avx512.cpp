// Kernels for AVX-512 with VBMI and VNNI. A 256-entry table fits four registers, so byte codes
// are looked up as fast as nibbles.
#if !defined(__clang__)
// GCC 12 warns about its own intrinsics.
#pragma GCC diagnostic ignored "-Wuninitialized"
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#include <immintrin.h>

#include "kernels.h"

namespace nearkin {
namespace {

constexpr size_t kLanes = 16, kTileVectors = 4;
#include "vectors.h"

Floats from_bytes(const int8_t* bytes) {
  return _mm512_cvtepi32_ps(_mm512_cvtepi8_epi32(load<__m128i>(bytes)));
}
void to_bytes(Ints v, uint8_t* out) {
  store(out, _mm512_cvtsepi32_epi8((__m512i)v) ^ _mm_set1_epi8(-128));
}
Ints add_products(Ints sums, Ints bytes, const int8_t* weights) {
  const __m512i each = _mm512_set1_epi32(load<int32_t>(weights));
  return (Ints)_mm512_dpbusd_epi32((__m512i)sums, (__m512i)bytes, each);
}
Floats from_halves(const uint16_t* halves) { return _mm512_cvtph_ps(load<__m256i>(halves)); }
float total(Floats v) { return _mm512_reduce_add_ps(v); }
float lowest(Floats v) { return _mm512_reduce_min_ps(v); }
uint32_t at_most(Floats a, Floats b) { return _mm512_cmp_ps_mask(a, b, _CMP_LE_OQ); }
Floats shifted_in(Floats a, Floats b) {
  return (Floats)_mm512_alignr_epi32((__m512i)b, (__m512i)a, 15);
}

#include "common.h"

// Adds bytes as 16-bit words. The odd bytes are summed apart, and taken out of `both` at the end.
struct Sums {
  __m512i both = {}, odd = {};

  void add(__m512i entries) {
    both = _mm512_add_epi16(both, entries);
    odd = _mm512_add_epi16(odd, _mm512_srli_epi16(entries, 8));
  }

  void pour(Floats* out, bool adds) const {
    const __m512i even = _mm512_sub_epi16(both, _mm512_slli_epi16(odd, 8));
    Ints words = {0, 32, 1, 33, 2, 34, 3, 35, 4, 36, 5, 37, 6, 38, 7, 39};
    for (size_t i = 0; i < 4; i++, words += 8) {
      const Floats sum = _mm512_cvtepi32_ps(
          _mm512_maskz_permutex2var_epi16(0x55555555, even, (__m512i)words, odd));
      out[i] = adds ? out[i] + sum : sum;
    }
  }
};

__m512i sixteen(const uint8_t* table) { return _mm512_broadcast_i32x4(load<__m128i>(table)); }

// The table of one code byte, in registers.
template <bool kNibbles>
struct Table {
  explicit Table(const uint8_t* bytes) {
    for (size_t i = 0; i < (kNibbles ? 2 : 4); i++) {
      parts[i] = kNibbles ? sixteen(bytes + 16 * i) : load<__m512i>(bytes + 64 * i);
      asm("" : "+v"(parts[i]));
    }
  }

  void look_up(__m512i codes, Sums& sums) const {
    asm("" : "+v"(codes));  // load them once: they usually straddle two cache lines
    if (kNibbles) {
      // The table repeats four times, so the two bits above the nibble need no masking.
      sums.add(_mm512_permutexvar_epi8(codes, parts[0]));
      sums.add(_mm512_permutexvar_epi8(_mm512_srli_epi16(codes, 4), parts[1]));
    } else {
      sums.add(_mm512_mask_blend_epi8(_mm512_movepi8_mask(codes),
                                      _mm512_permutex2var_epi8(parts[0], codes, parts[1]),
                                      _mm512_permutex2var_epi8(parts[2], codes, parts[3])));
    }
  }

  __m512i parts[4];
};

// Loading the tables costs more than looking up in them, so the blocks of a run share each load.
template <bool kNibbles, size_t kBlocks>
Summary scan_together(const Scan& scan, Blocks run, Blocks ahead, float* estimates) {
  constexpr size_t kChunk = kNibbles ? kTablesPerChunk / 2 : kTablesPerChunk, kFull = kBlocks - 1;
  const size_t block_bytes = kBlockRows * (4 + scan.code_bytes),
               last_rows = run.rows - kFull * kBlockRows;
  Prefetcher prefetcher(ahead, 4 + scan.code_bytes, kBlocks * scan.code_bytes);
  const uint8_t *full = run.bytes + 4 * kBlockRows,
                *last = run.bytes + kFull * block_bytes + 4 * last_rows;
  const uint8_t* tables = scan.tables;
  Floats totals[kBlocks][kBlockRows / kLanes];
  for (size_t done = 0; done < scan.code_bytes; done += kChunk) {
    Sums sums[kBlocks];
    for (size_t left = smaller(kChunk, scan.code_bytes - done); left; left--) {
      const Table<kNibbles> table(tables);
#pragma GCC unroll 4
      for (size_t b = 0; b < kBlocks; b++) {
        prefetcher.step();
        table.look_up(load<__m512i>(b < kFull ? full + b * block_bytes : last), sums[b]);
      }
      full += kBlockRows, last += last_rows, tables += kNibbles ? 32 : 256;
    }
#pragma GCC unroll 4
    for (size_t b = 0; b < kBlocks; b++) sums[b].pour(totals[b], done > 0);
  }
  Finisher finisher{estimates};
#pragma GCC unroll 4
  for (size_t b = 0; b < kBlocks; b++) {
    finisher.finish(scan, run.bytes + b * block_bytes, b < kFull ? kBlockRows : last_rows,
                    totals[b]);
  }
  return finisher.summary();
}

template <bool kNibbles>
Summary scan_run(const Scan& scan, Blocks run, Blocks ahead, float* estimates) {
  constexpr ScanRun kByBlocks[] = {scan_together<kNibbles, 1>, scan_together<kNibbles, 2>,
                                   scan_together<kNibbles, 3>, scan_together<kNibbles, 4>};
  return kByBlocks[(run.rows - 1) / kBlockRows](scan, run, ahead, estimates);
}

// VNNI multiplies bytes, so each input goes in as a high and a low signed byte.
void multiply(const int16_t* input, size_t quads, const uint8_t* matrix, size_t panels,
              int32_t* out) {
  constexpr size_t kStretch = 256;  // quads
  __builtin_memset(out, 0, 4 * kPanelWidth * panels);
  for (size_t first = 0; first < quads; first += kStretch) {
    const size_t count = smaller(kStretch, quads - first);
    int8_t highs[4 * kStretch], lows[4 * kStretch];
    uint32_t excess = 0;  // from the 128 added to each weight; the sums wrap alike
    for (size_t i = 0; i < 4 * count; i++) {
      const int16_t value = input[4 * first + i];
      lows[i] = int8_t(value), highs[i] = int8_t((value + 128) >> 8), excess += 128 * value;
    }
    for (size_t panel = 0; panel < panels; panel++) {
      const uint8_t* weights = matrix + (panel * quads + first) * 256;
      __m512i high[4] = {}, low[4] = {};
      for (size_t quad = 0; quad < count; quad++, weights += 256) {
        const __m512i h = _mm512_set1_epi32(load<int32_t>(highs + 4 * quad));
        const __m512i l = _mm512_set1_epi32(load<int32_t>(lows + 4 * quad));
        for (size_t v = 0; v < 4; v++) {
          const __m512i w = load<__m512i>(weights + 64 * v);
          high[v] = _mm512_dpbusd_epi32(high[v], w, h);
          low[v] = _mm512_dpbusd_epi32(low[v], w, l);
        }
      }
      for (size_t v = 0; v < 4; v++) {
        int32_t* to = out + panel * kPanelWidth + 16 * v;
        const __m512i sum = _mm512_add_epi32(_mm512_slli_epi32(high[v], 8), low[v]);
        const __m512i before = _mm512_sub_epi32(load<__m512i>(to), _mm512_set1_epi32(excess));
        store(to, _mm512_add_epi32(before, sum));
      }
    }
  }
}

}  // namespace

constinit const Kernels kAvx512 = table_of("avx512", scan_run<false>, scan_run<true>, multiply);

}  // namespace nearkin
