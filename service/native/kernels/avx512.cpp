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
  typedef uint16_t Words __attribute__((vector_size(64)));
  Words both = {}, odd = {};

  void add(__m512i entries) { both += (Words)entries, odd += (Words)entries >> 8; }

  void pour(Floats* out) const {
    const Words even = both - (odd << 8);
    Ints words = {0, 32, 1, 33, 2, 34, 3, 35, 4, 36, 5, 37, 6, 38, 7, 39};
#pragma GCC unroll 4
    for (size_t i = 0; i < 4; i++, words += 8) {
      out[i] += _mm512_cvtepi32_ps(
          _mm512_maskz_permutex2var_epi16(0x55555555, (__m512i)even, (__m512i)words, (__m512i)odd));
    }
  }
};

__m512i sixteen(const uint8_t* table) { return _mm512_broadcast_i32x4(load<__m128i>(table)); }

// The table of one code byte, in registers.
template <bool kNibbles>
struct Table {
  explicit Table(const uint8_t* bytes) {
#pragma GCC unroll 4
    for (size_t i = 0; i < (kNibbles ? 2 : 4); i++) {
      __m512i part = kNibbles ? sixteen(bytes + 16 * i) : load<__m512i>(bytes + 64 * i);
      asm("" : "+v"(part));
      parts[i] = part;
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

// Loading the tables costs more than looking up in them, so the blocks share each load.
template <bool kNibbles, size_t kBlocks>
void scan_together(const Scan& scan, const Block* blocks, size_t, const Block* ahead,
                   float* estimates, Summary* summaries) {
  constexpr size_t kChunk = kNibbles ? kTablesPerChunk / 2 : kTablesPerChunk;
  constexpr size_t kTableBytes = kNibbles ? 32 : 256;
  Prefetcher prefetchers[kBlocks];
  const uint8_t *codes[kBlocks], *tables = scan.tables;
  size_t rows[kBlocks];
  Floats totals[kBlocks][kBlockRows / kLanes];
#pragma GCC unroll 4
  for (size_t b = 0; b < kBlocks; b++) {
    prefetchers[b] = Prefetcher(ahead[b]);
    rows[b] = blocks[b].rows, codes[b] = blocks[b].bytes + 4 * rows[b];
    totals[b][0] = totals[b][1] = totals[b][2] = totals[b][3] = Floats{};
  }
  for (size_t done = 0; done < scan.code_bytes; done += kChunk) {
    Sums sums[kBlocks];
    const uint8_t* end = tables + smaller(kChunk, scan.code_bytes - done) * kTableBytes;
    for (; tables < end; tables += kTableBytes) {
      const Table<kNibbles> table(tables);
#pragma GCC unroll 4
      for (size_t b = 0; b < kBlocks; b++) {
        prefetchers[b].step();
        table.look_up(load<__m512i>(codes[b]), sums[b]);
        codes[b] += rows[b];
      }
    }
#pragma GCC unroll 4
    for (size_t b = 0; b < kBlocks; b++) sums[b].pour(totals[b]);
  }
#pragma GCC unroll 4
  for (size_t b = 0; b < kBlocks; b++) {
    summaries[b] = finish(scan, blocks[b], totals[b], estimates + b * kBlockRows);
  }
}

template <bool kNibbles>
void scan_some(const Scan& scan, const Block* blocks, size_t count, const Block* ahead,
               float* estimates, Summary* summaries) {
  constexpr ScanBlocks kByCount[kScanBlocks] = {
      scan_together<kNibbles, 1>, scan_together<kNibbles, 2>, scan_together<kNibbles, 3>,
      scan_together<kNibbles, 4>};
  kByCount[count - 1](scan, blocks, count, ahead, estimates, summaries);
}

// VNNI multiplies bytes, so each input goes in as a high and a low signed byte.
void multiply(const int16_t* input, size_t quads, const uint8_t* matrix, size_t panels,
              int32_t* out) {
  typedef uint32_t Naturals __attribute__((vector_size(64)));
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
      Ints high[4] = {}, low[4] = {};
      for (size_t quad = 0; quad < count; quad++, weights += 256) {
#pragma GCC unroll 4
        for (size_t v = 0; v < 4; v++) {
          Ints some = load<Ints>(weights + 64 * v);
          asm("" : "+v"(some));  // load them once
          high[v] = add_products(high[v], some, highs + 4 * quad);
          low[v] = add_products(low[v], some, lows + 4 * quad);
        }
      }
#pragma GCC unroll 4
      for (size_t v = 0; v < 4; v++) {
        int32_t* to = out + panel * kPanelWidth + 16 * v;
        store(to, load<Naturals>(to) - excess + ((Naturals)high[v] << 8) + (Naturals)low[v]);
      }
    }
  }
}

}  // namespace

constinit const Kernels kAvx512 = table_of("avx512", scan_some<false>, scan_some<true>, multiply);

}  // namespace nearkin
