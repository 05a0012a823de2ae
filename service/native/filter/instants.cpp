#include "filter/instants.h"

#include <algorithm>
#include <chrono>

namespace nearkin {
namespace {

constexpr int64_t kDaysBefore1970 = 865'260;  // in the count that stored keys use

bool is_digit(char c) { return c >= '0' && c <= '9'; }

// In the shape, 0 stands for any digit and ? for any character.
bool starts_as(std::string_view text, std::string_view shape) {
  return std::ranges::equal(text.substr(0, shape.size()), shape, [](char c, char wanted) {
    return wanted == '0' ? is_digit(c) : wanted == '?' || c == wanted;
  });
}

int two_digits(std::string_view text, size_t at) { return 10 * text[at] + text[at + 1] - 11 * '0'; }

// Of "hh:mm".
std::optional<int> minutes_of(std::string_view clock) {
  const int hours = two_digits(clock, 0), minutes = two_digits(clock, 3);
  return hours < 24 && minutes < 60 ? std::optional(60 * hours + minutes) : std::nullopt;
}

std::optional<int> minutes_ahead(std::string_view zone) {
  if (zone == "Z" || zone == "z") return 0;
  if (zone.size() != 6 || !(starts_as(zone, "+00:00") || starts_as(zone, "-00:00"))) return {};
  const std::optional<int> minutes = minutes_of(zone.substr(1));
  return minutes && zone[0] == '-' ? -*minutes : minutes;
}

}  // namespace

std::optional<std::string> instant_key(std::string_view text) {
  using namespace std::chrono;
  constexpr std::string_view kShape = "0000-00-00?00:00:00";
  if (!starts_as(text, kShape) || !(text[10] == 'T' || text[10] == 't' || text[10] == ' '))
    return {};
  std::string_view zone = text.substr(kShape.size()), fraction;
  if (starts_as(zone, ".0")) {
    fraction = {zone.begin() + 1, std::find_if_not(zone.begin() + 1, zone.end(), is_digit)};
    zone.remove_prefix(1 + fraction.size());
  }
  const year_month_day date{year(100 * two_digits(text, 0) + two_digits(text, 2)),
                            month(two_digits(text, 5)), day(two_digits(text, 8))};
  const std::optional<int> local = minutes_of(text.substr(11)), ahead = minutes_ahead(zone);
  const int second = two_digits(text, 17);
  if (!date.ok() || !local || !ahead || second > 60) return {};

  const int64_t days = sys_days(date).time_since_epoch().count() + kDaysBefore1970;
  const int64_t whole = (days * 24 * 60 + *local - *ahead) << 8 | second;
  std::string key;
  for (int shift = 40; shift >= 0; shift -= 8) key += char(whole >> shift);
  return key += fraction.substr(0, fraction.find_last_not_of('0') + 1);
}

}  // namespace nearkin
