// Kernels for any CPU.
#include "kernels.h"

namespace nearkin {
namespace {

constexpr size_t kLanes = 4, kTileVectors = 2;
#include "vectors.h"

Floats from_bytes(const int8_t* b) {
  return Floats{1.f * b[0], 1.f * b[1], 1.f * b[2], 1.f * b[3]};
}

void to_bytes(Ints v, uint8_t* out) {
  for (size_t i = 0; i < kLanes; i++) out[i] = v[i] < -128 ? 0 : v[i] > 127 ? 255 : v[i] + 128;
}

Ints add_products(Ints sums, Ints bytes, const int8_t* weights) {
  for (int i = 0; i < 4; i++) sums += (bytes >> 8 * i & 255) * weights[i];
  return sums;
}

// Stored halves are finite, so moving the bits up and rescaling the exponent is exact.
Floats from_halves(const uint16_t* h) {
  const Ints bits = {h[0], h[1], h[2], h[3]};
  const Floats magnitude = (Floats)((bits & 0x7fff) << 13) * 0x1p112f;
  return bits >= 0x8000 ? -magnitude : magnitude;
}

float total(Floats v) { return v[0] + v[2] + (v[1] + v[3]); }

float lowest(Floats v) {
  const float a = v[0] < v[1] ? v[0] : v[1], b = v[2] < v[3] ? v[2] : v[3];
  return a < b ? a : b;
}

uint32_t at_most(Floats a, Floats b) {
  const Ints bits = (a <= b) & Ints{1, 2, 4, 8};
  return bits[0] | bits[1] | bits[2] | bits[3];
}

Floats shifted_in(Floats a, Floats b) { return Floats{a[3], b[0], b[1], b[2]}; }

#include "common.h"

template <bool kNibbles>
void sum_block(const Scan& scan, const uint8_t* codes, size_t rows, Prefetcher& ahead,
               Floats* totals) {
  for (size_t j = 0; j < scan.code_bytes; j++) ahead.step();
  for (size_t first = 0; first < rows; first += kLanes) {
    const uint8_t *own = codes + first, *table = scan.tables;
    uint32_t sum[kLanes] = {};
    for (size_t j = 0; j < scan.code_bytes; j++, own += rows, table += kNibbles ? 32 : 256) {
      for (size_t i = 0; i < kLanes; i++) {
        sum[i] += kNibbles ? table[own[i] & 15] + table[16 + (own[i] >> 4)] : table[own[i]];
      }
    }
    for (size_t i = 0; i < kLanes; i++) totals[first / kLanes][i] = sum[i];
  }
}

void multiply(const int16_t* input, size_t quads, const uint8_t* matrix, size_t panels,
              int32_t* out) {
  for (size_t panel = 0; panel < panels; panel++, out += kPanelWidth) {
    int32_t sums[kPanelWidth] = {};
    for (size_t quad = 0; quad < quads; quad++) {
      for (int32_t& sum : sums) {
        for (size_t i = 0; i < 4; i++) sum += input[4 * quad + i] * int16_t(*matrix++ - 128);
      }
    }
    __builtin_memcpy(out, sums, sizeof sums);
  }
}

}  // namespace

constinit const Kernels kPortable =
    table_of("portable", scan_blocks<sum_block<false>>, scan_blocks<sum_block<true>>, multiply);

}  // namespace nearkin
