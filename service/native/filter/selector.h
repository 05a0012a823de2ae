// Selects rows from all the segments of a snapshot at once.
#pragma once

#include "filter/selected_rows.h"

namespace nearkin {

// Each segment's selected rows.
struct Selected {
  std::vector<SelectedRows> segments;
};

class Selector {
 public:
  explicit Selector(std::vector<Filterable> segments)
      : segments_(std::make_shared<const std::vector<Filterable>>(std::move(segments))) {}

  // The namespace's live rows that match the filter, if there is one. `given` has, for each
  // segment, the positions that the filter's given leaves stand for; or is empty.
  Selected select(std::string_view name, const Filter* filter,
                  std::vector<std::vector<RegionPtr>> given, Allowance allowance) const {
    std::shared_ptr<const void> owner = segments_;
    if (!given.empty()) owner = std::make_shared<Owner>(segments_, given);
    Selected selected;
    selected.segments.reserve(segments_->size());
    for (const Filterable& segment : *segments_) {
      Target target{{segment.postings.get(), segment.rows_of(name), allowance}, segment, {}};
      if (!given.empty()) target.given = given.at(selected.segments.size());
      selected.segments.emplace_back(target, filter, owner);
    }
    return selected;
  }

 private:
  using Segments = std::shared_ptr<const std::vector<Filterable>>;
  using Owner = std::pair<Segments, std::vector<std::vector<RegionPtr>>>;

  Segments segments_;
};

}  // namespace nearkin
