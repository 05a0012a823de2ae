// A trained model in the form that queries use.
//
// The model works in its own space: rows are centred on `mean` and divided by `scale` (after being
// made unit length, under cosine). An estimate is a squared distance in that space or, under dot,
// minus the inner product with the unit query.
#pragma once

#include <memory>

#include "kernels/dispatch.h"
#include "model/centres.h"
#include "model/codebooks.h"
#include "storage/codes.h"

namespace nearkin {

// Groups of lists. A list's centroid is coded like a row, as an entry of its group, so that ranking
// a group's lists is one more scan with the query's tables.
struct Groups {
  std::vector<float> centres;    // [group][axis]
  std::vector<uint32_t> starts;  // each group's first list, then the number of lists
  std::vector<uint8_t> records;  // for each list
};

// What training made, from which a Model is built.
struct ModelArrays {
  Metric metric;
  size_t dimension, axis_count, lists;
  const float* mean;  // [dimension]
  float scale;
  const float* axes;  // [axis][dimension]: the part of the rotation that is coded
  // [list][axis], if `side` is 0. Otherwise there are side × side lists, and the centroid of list
  // i × side + j is the sum of rows i and side + j.
  const float* centroids;
  size_t side;
  const float* radii;  // [list]: the root mean square length of its residuals
  std::vector<std::shared_ptr<const Codebooks>> codebook_sets;
  std::vector<uint32_t> set_of_list;
  float noise;        // a code's error along one direction, relative to the residual's length
  float shift, gain;  // shift + gain * estimate is free of bias
  size_t entries_per_row;
  const Groups* groups;  // null if a query ranks every list; requires one set of codebooks
};

// What a model derives from one query, shared by every list and segment.
struct Lookup {
  const Codebooks* codebooks;  // whose tables these are
  Tables* tables;              // which the queries of a batch fill in turn
  float step, bias;
  float rounding;      // the standard deviation that the byte arithmetic adds to an estimate
  Ranks ranks;         // of the groups if there are any, or else of the lists
  float unit, origin;  // a distance (squared, under l2) is origin + unit * estimate
  Buffer<float> rotated;
  Buffer<float> against_bytes;  // `rotated`, in the scales of the centroids' bytes
  float square;                 // of the query's length
  float uncoded;                // the part of that square that lies outside the coded axes
};

class Model {
 public:
  // Values in the model's space are clipped here, so that no sum of squares overflows.
  static constexpr float kLargestValue = 1e9f;

  explicit Model(const ModelArrays& arrays);

  Metric metric() const { return metric_; }
  size_t dimension() const { return mean_.size(); }
  size_t lists() const { return lists_.size(); }
  size_t entries_per_row() const { return entries_per_row_; }
  const Codes* groups() const { return groups_.get(); }  // whose entries are the lists
  size_t code_bytes() const { return code_bytes_; }
  size_t record_bytes() const { return 4 + code_bytes(); }
  float radius(size_t list) const { return lists_[list].radius; }
  float typical_radius() const { return typical_radius_; }
  // A bit for each of the 64 lists from this one on whose radius is far below that.
  uint64_t tight_lists(size_t first) const {
    const uint64_t* words = &tight_lists_[first / 64];
    return words[0] >> first % 64 | words[1] << 1 << (63 - first % 64);
  }
  float noise() const { return noise_; }

  void prepare(const float* query, Lookup& lookup) const;
  size_t lookup_bytes() const { return 8 * (axis_count_ + (groups_ ? groups_->lists() : lists())); }
  // The estimate for the list's own centroid.
  float base(size_t list, const Lookup& lookup) const;
  void prefetch_base(size_t list) const;
  float handicap(float radius) const;  // a list's key is its base plus this
  // How to scan entries that have this list's codebooks.
  Scan scan(size_t list, Lookup& lookup) const {
    open(list, lookup);
    return {lookup.tables->bytes.data(), code_bytes(), lookup.step, lookup.bias};
  }
  bool has_one_codebook_set() const { return codebook_sets_.size() == 1; }
  ScanBlocks scan_kernel() const {
    return codebook_sets_[0]->has_nibbles() ? kernels().scan_nibbles : kernels().scan_bytes;
  }
  // What the scan estimates for this record (see Codes), without the rounding to bytes.
  float estimate_finely(size_t list, const uint8_t* record, Lookup& lookup) const;
  float distance_of(float estimate, const Lookup& lookup) const;  // corrected for bias
  float estimate_of(float distance, const Lookup& lookup) const;  // only a change of units

 private:
  struct List {
    float radius;
    float square;      // of its centroid's length; 0 under dot
    float byte_scale;  // what a step of its centroid's bytes is worth
  };

  void round_centroids();
  void code_groups(Groups groups);
  void enter_space(const float* query, float* inside, Lookup& lookup) const;
  // Makes the tables those of the list's codebooks. Most models have one set for all.
  void open(size_t list, Lookup& lookup) const {
    const Codebooks& codebooks = *codebook_sets_[has_one_codebook_set() ? 0 : set_of_list_[list]];
    if (&codebooks != lookup.codebooks) fill_tables(codebooks, lookup);
  }
  void fill_tables(const Codebooks& codebooks, Lookup& lookup) const;
  float along_centroid(size_t list, const float* rotated) const;

  Metric metric_;
  size_t axis_count_, side_, entries_per_row_, code_bytes_;
  float scale_, noise_, shift_, gain_, typical_radius_, typical_centroid_;
  std::vector<float> mean_;
  ByteMatrix axes_;
  std::vector<List> lists_;
  std::vector<uint64_t> tight_lists_;
  std::vector<float> fine_centroids_;
  std::optional<Centres> centres_;  // of the groups if there are any, or else of the lists
  std::unique_ptr<const Codes> groups_;
  // With groups: the centroids, each padded to 16 axes, and a scale for each axis.
  Buffer<int8_t> centroid_bytes_;
  std::vector<float> axis_scales_;
  std::vector<std::shared_ptr<const Codebooks>> codebook_sets_;
  std::vector<uint32_t> set_of_list_;
};

}  // namespace nearkin
