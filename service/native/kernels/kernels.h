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

constexpr size_t kBlockRows = 64;
constexpr size_t kScanBlocks = 4;   // the most that a scan takes at once
constexpr size_t kPanelWidth = 64;  // columns in a panel of a matrix

// A row's correction is one word: the top 21 bits of its float offset, then its scale as 4 exponent
// and 7 mantissa bits, counted up from 1/16.
constexpr uint32_t kScaleMask = 0x7ff;
constexpr uint32_t kScaleShift = 16;
constexpr uint32_t kSmallestScaleBits = 0x3d800000;

// A row's estimate is its block's base + offset - scale * (step * sum of its table entries + bias).
struct Scan {
  const uint8_t* tables;  // per code byte: 256 entries, or 16 for each nibble, low first
  size_t code_bytes;
  float step, bias;
};

// Up to 64 entries of one list. A block of n rows holds n corrections, then n codes for each code
// byte.
struct Block {
  const uint8_t* bytes;
  uint32_t rows;
  float base;  // the estimate for the list's own centroid
};

// The least and the sum of some estimates.
struct Summary {
  float least = kInfinity, sum = 0;
};

// For each of `count` blocks, it writes a summary and 64 estimates, which are infinite past the
// last row. It reads as if each block were full, and meanwhile prefetches as many blocks from
// `ahead`.
using ScanBlocks = void (*)(const Scan&, const Block* blocks, size_t count, const Block* ahead,
                            float* estimates, Summary* summaries);

// A key that has been taken out of a tournament, and where it was.
struct Popped {
  uint32_t slot;
  float key;
};

// The final distance from a query, of unit length under cosine, to a stored row. It prefetches the
// row `ahead` as it goes, which keeps memory busier than a burst of prefetches does.
using Distance = float (*)(const float* query, const void* row, size_t dimension,
                           const void* ahead);

struct Kernels {
  const char* name;
  ScanBlocks scan_bytes, scan_nibbles;

  // out = input x matrix, exactly. The matrix is [panel][quad of inputs][64 columns][4], each
  // weight stored plus 128. Inputs lie within +-32,000.
  void (*multiply)(const int16_t* input, size_t quads, const uint8_t* matrix, size_t panels,
                   int32_t* out);

  // tables[slice][entry] = 128 + the sum over the slice's columns of weight x codeword / 2^shift,
  // rounded and clamped. Slice j has the quads of columns from bounds[j] to bounds[j + 1], and the
  // codebooks are [quad][entry][4], each value stored plus 128.
  void (*fill_tables)(const int8_t* weights, int shift, const uint32_t* bounds, size_t slices,
                      const uint8_t* codebooks, size_t entries, uint8_t* tables);

  float (*dot)(const float* a, const float* b, size_t count);
  // out = (values - mean) x scale, clipped to the limit.
  void (*standardize)(const float* values, const float* mean, float scale, float limit,
                      size_t count, float* out);
  // Rounds values x scales to multiples of the unit that it returns, of which their norm is 32,000.
  float (*round_to_words)(const float* values, const float* scales, size_t count, int16_t* out);

  // The count is a multiple of 16.
  float (*dot_bytes)(const float* values, const int8_t* bytes, size_t count);

  Distance distance[3][2];  // by metric; then float32, float16
  void (*widen)(const uint16_t* halves, size_t count, float* out);

  // The first position of the least value. The values are padded to a multiple of 16.
  size_t (*least)(const float* values, size_t count);

  // Makes the least key of some blocks of 64 infinite. `minima` has each block's least, is padded
  // with infinity to a multiple of 16, and is kept up to date.
  Popped (*pop_least)(float* keys, float* minima, size_t blocks);

  // Of the finite ones among a block's 64 estimates.
  Summary (*summarize)(const float* estimates);

  // For each key, how many are less; a NaN counts as infinity. Both arrays are padded to a multiple
  // of 16.
  void (*count_less)(float* keys, size_t count, int32_t* out);

  // A bit for each of a block's 64 estimates that is at most `bound`.
  uint64_t (*within)(const float* estimates, float bound);

  // Merges the estimates that have a bit in `rows` into the `count` least so far, which are sorted.
  // The count is a multiple of 16.
  void (*keep_least)(const float* estimates, uint64_t rows, float* sorted, size_t count);

  // The sum of min(1, 2^(slope * (start - keys[i]))), each summand up to 7% too large.
  // The count is a multiple of 64, and an infinite key adds nothing.
  float (*decayed_sum)(const float* keys, size_t count, float start, float slope);

  // Per row, the column that maximizes <row, column> + lifts[column]. Panels are [panel][axis][64].
  void (*nearest)(const float* rows, size_t count, size_t stride, size_t dimension,
                  const float* panels, const float* lifts, size_t panel_count, uint32_t* out);

  // Per row, a bit for each column of one panel with bias - weight * <row, column> <= its limit.
  void (*screen)(const float* rows, size_t count, size_t dimension, const float* panel,
                 const float* weights, const float* biases, const float* limits, uint64_t* out);
};

extern const Kernels kPortable, kAvx2, kAvx512, kNeon;

}  // namespace nearkin
