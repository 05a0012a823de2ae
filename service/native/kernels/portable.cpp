// Kernels for any CPU.
#include "kernels.h"

namespace nearkin {
namespace {

constexpr size_t kLanes = 4, kTileVectors = 2;
#include "vectors.h"

Floats from_bytes(const int8_t* b) {
  return Floats{1.f * b[0], 1.f * b[1], 1.f * b[2], 1.f * b[3]};
}

void to_bytes(Floats values, uint8_t* out) {
  for (size_t i = 0; i < kLanes; i++) out[i] = uint8_t(values[i] + 0.5f);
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
uint64_t scan_block(const Scan& scan, const uint8_t* block, size_t rows, const uint8_t* ahead,
                    float* estimates) {
  ahead = prefetch_terms(ahead);
  for (size_t j = 0; j < scan.code_bytes; j++) __builtin_prefetch(ahead + 64 * j);
  Floats sums[kBlockRows / kLanes] = {};
  for (size_t first = 0; first < rows; first += kLanes) {
    const uint8_t *codes = block + 4 * rows + first, *table = scan.tables;
    uint32_t sum[kLanes] = {};
    for (size_t j = 0; j < scan.code_bytes; j++, codes += rows, table += kNibbles ? 32 : 256) {
      for (size_t i = 0; i < kLanes; i++) {
        sum[i] += kNibbles ? table[codes[i] & 15] + table[16 + (codes[i] >> 4)] : table[codes[i]];
      }
    }
    for (size_t i = 0; i < kLanes; i++) sums[first / kLanes][i] = sum[i];
  }
  return finish_block(scan, block, sums, estimates);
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
    table_of("portable", scan_block<false>, scan_block<true>, multiply);

}  // namespace nearkin
