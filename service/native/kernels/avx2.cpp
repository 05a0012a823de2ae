// Kernels for AVX2, whose shuffle looks up 16 entries: nibble codes are the fast ones here.
#include <immintrin.h>

#include "kernels.h"

namespace nearkin {
namespace {

constexpr size_t kLanes = 8, kTileVectors = 2;
#include "vectors.h"

Floats from_bytes(const int8_t* bytes) {
  return _mm256_cvtepi32_ps(_mm256_cvtepi8_epi32(_mm_loadu_si64(bytes)));
}

void to_bytes(Ints values, uint8_t* out) {
  const __m256i whole = (__m256i)(values + 128);
  const __m128i words =
      _mm_packs_epi32(_mm256_castsi256_si128(whole), _mm256_extracti128_si256(whole, 1));
  _mm_storeu_si64(out, _mm_packus_epi16(words, words));
}

Ints add_products(Ints sums, Ints bytes, const int8_t* weights) {
  const __m256i each = _mm256_set1_epi32(load<int32_t>(weights));
  const __m256i even = _mm256_madd_epi16((__m256i)(bytes & 0xff00ff),
                                         _mm256_srai_epi16(_mm256_slli_epi16(each, 8), 8));
  const __m256i odd =
      _mm256_madd_epi16(_mm256_srli_epi16((__m256i)bytes, 8), _mm256_srai_epi16(each, 8));
  return sums + (Ints)even + (Ints)odd;
}

Floats from_halves(const uint16_t* halves) { return _mm256_cvtph_ps(load<__m128i>(halves)); }

float total(Floats v) {
  __m128 half = _mm256_castps256_ps128(v) + _mm256_extractf128_ps(v, 1);
  half += _mm_movehl_ps(half, half);
  return half[0] + half[1];
}

float lowest(Floats v) {
  __m128 half = _mm_min_ps(_mm256_castps256_ps128(v), _mm256_extractf128_ps(v, 1));
  half = _mm_min_ps(half, _mm_movehl_ps(half, half));
  return _mm_min_ss(half, _mm_movehdup_ps(half))[0];
}

uint32_t at_most(Floats a, Floats b) { return _mm256_movemask_ps(_mm256_cmp_ps(a, b, _CMP_LE_OQ)); }

Floats shifted_in(Floats a, Floats b) {
  const Floats across = _mm256_permute2f128_ps(a, b, 0x21);
  return (Floats)_mm256_alignr_epi8((__m256i)b, (__m256i)across, 12);
}

#include "common.h"

// Adds bytes as 16-bit words. The odd bytes are summed apart, and taken out of `both` at the end.
struct Sums {
  __m256i both = {}, odd = {};

  void add(__m256i entries) {
    both = _mm256_add_epi16(both, entries);
    odd = _mm256_add_epi16(odd, _mm256_srli_epi16(entries, 8));
  }

  void pour(Floats* out) const {
    const __m256i even = _mm256_sub_epi16(both, _mm256_slli_epi16(odd, 8));
    const __m256i low = _mm256_unpacklo_epi16(even, odd), high = _mm256_unpackhi_epi16(even, odd);
    const __m128i ordered[] = {_mm256_castsi256_si128(low), _mm256_castsi256_si128(high),
                               _mm256_extracti128_si256(low, 1), _mm256_extracti128_si256(high, 1)};
    for (size_t i = 0; i < 4; i++) out[i] += _mm256_cvtepi32_ps(_mm256_cvtepu16_epi32(ordered[i]));
  }
};

__m256i sixteen(const uint8_t* table) { return _mm256_broadcastsi128_si256(load<__m128i>(table)); }

// A shuffle gives zero where the index has its top bit set, which the saturating add arranges for
// every code outside the sixteen entries in hand.
__m256i look_up(const uint8_t* table, __m256i codes) {
  __m256i found = {};
#pragma GCC unroll 1
  for (size_t first = 0; first < 256; first += 16) {
    found |= _mm256_shuffle_epi8(sixteen(table + first),
                                 _mm256_adds_epu8(codes, _mm256_set1_epi8(0x70)));
    codes = _mm256_sub_epi8(codes, _mm256_set1_epi8(16));
  }
  return found;
}

template <bool kNibbles>
void sum_block(const Scan& scan, const uint8_t* codes, size_t rows, Prefetcher& ahead,
               Floats* totals) {
  constexpr size_t kChunk = kNibbles ? kTablesPerChunk / 2 : kTablesPerChunk;
  const __m256i nibble = _mm256_set1_epi8(15);
  const uint8_t* table = scan.tables;
  for (size_t done = 0; done < scan.code_bytes; done += kChunk) {
    Sums sums[2];
    for (size_t left = smaller(kChunk, scan.code_bytes - done); left; left--) {
      ahead.step();
      for (size_t half = 0; half < 2; half++) {
        const __m256i code = load<__m256i>(codes + 32 * half);
        if (kNibbles) {
          sums[half].add(_mm256_shuffle_epi8(sixteen(table), code & nibble));
          sums[half].add(
              _mm256_shuffle_epi8(sixteen(table + 16), _mm256_srli_epi16(code, 4) & nibble));
        } else {
          sums[half].add(look_up(table, code));
        }
      }
      codes += rows, table += kNibbles ? 32 : 256;
    }
    sums[0].pour(totals);
    sums[1].pour(totals + 4);
  }
}

void multiply(const int16_t* input, size_t quads, const uint8_t* matrix, size_t panels,
              int32_t* out) {
  uint32_t excess = 0;  // from the 128 added to each weight; the sums wrap alike
  for (size_t i = 0; i < 4 * quads; i++) excess += 128 * input[i];
  for (size_t part = 0; part < 2 * panels; part++, out += 32) {
    const uint8_t* weights = matrix + part / 2 * quads * 256 + part % 2 * 128;
    __m256i sums[4] = {};
    for (size_t quad = 0; quad < quads; quad++, weights += 256) {
      const int16_t* in = input + 4 * quad;
      const __m256i even = _mm256_set1_epi32(uint16_t(in[0]) | uint32_t(uint16_t(in[2])) << 16);
      const __m256i odd = _mm256_set1_epi32(uint16_t(in[1]) | uint32_t(uint16_t(in[3])) << 16);
      for (size_t v = 0; v < 4; v++) {
        const __m256i w = load<__m256i>(weights + 32 * v);
        sums[v] = _mm256_add_epi32(
            sums[v], _mm256_add_epi32(_mm256_madd_epi16(w & _mm256_set1_epi16(255), even),
                                      _mm256_madd_epi16(_mm256_srli_epi16(w, 8), odd)));
      }
    }
    for (size_t v = 0; v < 4; v++) {
      store(out + 8 * v, _mm256_sub_epi32(sums[v], _mm256_set1_epi32(excess)));
    }
  }
}

}  // namespace

constinit const Kernels kAvx2 =
    table_of("avx2", scan_blocks<sum_block<false>>, scan_blocks<sum_block<true>>, multiply);

}  // namespace nearkin
