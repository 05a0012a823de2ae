// RFC 3339 times with a zone, which filters compare as instants.
#pragma once

#include <optional>
#include <string>

namespace nearkin {

// Bytes that sort as the instants do, or nothing if the text is not a time with a zone.
//
// They are the minute in UTC, the second, and the digits of the fraction, so they hold a leap
// second, the year 0 and any precision. The RFC also allows a space for the T, and lower case.
std::optional<std::string> instant_key(std::string_view text);

}  // namespace nearkin
