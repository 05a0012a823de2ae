// The hot loops, as one table of functions per instruction set.
//
// The files that fill a table are compiled with their own flags, so they must not instantiate
// anything with external linkage (no standard containers or algorithms): the linker could hand
// that copy to a CPU that cannot run it.
#pragma once

#include <cstddef>
#include <cstdint>

namespace nearkin {

enum class Metric { kCosine, kL2, kDot };

constexpr float kInfinity = __builtin_inff();

constexpr size_t kBlockRows = 64;   // rows that one scan call scores
constexpr size_t kPanelWidth = 64;  // columns in a panel of a matrix

// A row's correction is one word: the top 21 bits of its float offset, then its scale as 4 exponent
// and 7 mantissa bits, counted up from 1/16.
constexpr uint32_t kScaleMask = 0x7ff;
constexpr uint32_t kScaleShift = 16;
constexpr uint32_t kSmallestScaleBits = 0x3d800000;

// A row's estimate is base + offset - scale * (step * sum of its table entries + bias).
struct Scan {
  const uint8_t* tables;  // per code byte: 256 entries, or 16 for each nibble, low first
  size_t code_bytes;
  float step, bias, base;
  float bound;  // rows at or under it are reported
};

// A block holds `rows` corrections, then `rows` codes for each code byte. The kernel reads and
// reports all 64 rows, and the caller masks those past the end. `ahead` is the block to prefetch.
using ScanBlock = uint64_t (*)(const Scan&, const uint8_t* block, size_t rows, const uint8_t* ahead,
                               float* estimates);

// The least and the sum of some estimates.
struct Summary {
  float least = kInfinity, sum = 0;
};

// The final distance from a query, of unit length under cosine, to a stored row.
using Distance = float (*)(const float* query, const void* row, size_t dimension);

struct Kernels {
  const char* name;
  ScanBlock scan_bytes, scan_nibbles;

  // out = input x matrix, exactly. The matrix is [panel][quad of inputs][64 columns][4], each
  // weight stored plus 128. Inputs lie within +-32,000.
  void (*multiply)(const int16_t* input, size_t quads, const uint8_t* matrix, size_t panels,
                   int32_t* out);

  // tables[slice][entry] = 128 + the sum over the slice's axes of weight x codebooks[axis][entry],
  // rounded. The caller scales the weights so that this fits a byte.
  void (*fill_tables)(const float* weights, const uint32_t* bounds, size_t slices,
                      const int8_t* codebooks, size_t entries, uint8_t* tables);

  Distance distance[3][2];  // by metric; then float32, float16
  void (*widen)(const uint16_t* halves, size_t count, float* out);

  // The first position of the least value; count is a multiple of 16.
  size_t (*least)(const float* values, size_t count);

  // Of the estimates of some blocks, 64 to each, those with a bit in their block's `selected`.
  Summary (*summarize)(const float* estimates, const uint64_t* selected, size_t blocks);

  // A bit for each of a block's 64 estimates that is at most `bound`.
  uint64_t (*within)(const float* estimates, float bound);

  // Merges the estimates that have a bit in `rows` into the `count` least so far, which are sorted.
  // The count is a multiple of 16.
  void (*keep_least)(const float* estimates, uint64_t rows, float* sorted, size_t count);

  // The sum of weights[i] * min(1, 2^(slope * (start - keys[i]))), each summand up to 7% too large.
  // The count is a multiple of 64, and an infinite key adds nothing.
  float (*decayed_sum)(const float* keys, const float* weights, size_t count, float start,
                       float slope);

  // Per row, the column that maximizes <row, column> + lifts[column]. Panels are [panel][axis][64].
  void (*nearest)(const float* rows, size_t count, size_t stride, size_t dimension,
                  const float* panels, const float* lifts, size_t panel_count, uint32_t* out);

  // Per row, a bit for each column of one panel with bias - weight * <row, column> <= its limit.
  void (*screen)(const float* rows, size_t count, size_t dimension, const float* panel,
                 const float* weights, const float* biases, const float* limits, uint64_t* out);
};

extern const Kernels kPortable, kAvx2, kAvx512, kNeon;

}  // namespace nearkin
