// A trained model in the form that queries use.
//
// The model works in its own space: rows are centred on `mean` and divided by `scale` (after being
// made unit length, under cosine). An estimate is a squared distance in that space or, under dot,
// minus the inner product with the unit query.
#pragma once

#include <memory>

#include "kernels/kernels.h"
#include "model/codebooks.h"

namespace nearkin {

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
};

// What a model derives from one query, shared by every list and segment.
struct Lookup {
  const Codebooks* codebooks;  // whose tables these are
  Tables tables;
  float step, bias;
  float rounding;       // the standard deviation that the byte arithmetic adds to an estimate
  Buffer<float> bases;  // per list, the centroid's own estimate
  Buffer<float> keys;   // per list, which decides the order of visits; padded with infinity
  float unit, origin;   // a distance (squared, under l2) is origin + unit * estimate
  Buffer<float> query, rotated;
  float square;   // of the query's length
  float uncoded;  // the part of that square that lies outside the coded axes
};

class Model {
 public:
  // Values in the model's space are clipped here, so that no sum of squares overflows.
  static constexpr float kLargestValue = 1e9f;

  explicit Model(const ModelArrays& arrays);

  Metric metric() const { return metric_; }
  size_t dimension() const { return mean_.size(); }
  size_t lists() const { return radii_.size(); }
  size_t code_bytes() const { return codebook_sets_[0]->code_bytes(); }
  bool has_nibbles() const { return codebook_sets_[0]->has_nibbles(); }
  float radius(size_t list) const { return radii_[list]; }
  float typical_radius() const { return typical_radius_; }
  const std::vector<uint32_t>& tight_lists() const { return tight_lists_; }  // far below it
  float noise() const { return noise_; }

  void prepare(const float* query, Lookup& lookup) const;
  // Makes the tables those of the list's codebooks. Most models have one set for all.
  void open(size_t list, Lookup& lookup) const {
    const Codebooks& codebooks =
        *codebook_sets_[codebook_sets_.size() > 1 ? set_of_list_[list] : 0];
    if (&codebooks != lookup.codebooks) fill_tables(codebooks, lookup);
  }
  // What the scan estimates for this record (see Codes), without the rounding to bytes.
  float estimate_finely(size_t list, const uint8_t* record, Lookup& lookup) const;
  float distance_of(float estimate, const Lookup& lookup) const;  // corrected for bias
  float estimate_of(float distance, const Lookup& lookup) const;  // only a change of units

 private:
  void enter_space(const float* query, Lookup& lookup) const;
  void rank_lists(Lookup& lookup) const;
  void fill_tables(const Codebooks& codebooks, Lookup& lookup) const;
  float along_centroid(size_t list, const float* rotated) const;

  Metric metric_;
  size_t axis_count_, side_;
  float scale_, noise_, shift_, gain_, typical_radius_, typical_centroid_;
  std::vector<float> mean_, radii_, centroid_squares_, list_handicaps_;
  std::vector<uint32_t> tight_lists_;
  ByteMatrix centroids_, axes_;
  std::vector<float> fine_centroids_;
  std::vector<std::shared_ptr<const Codebooks>> codebook_sets_;
  std::vector<uint32_t> set_of_list_;
};

}  // namespace nearkin
