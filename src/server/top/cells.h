// Text and numbers for the columns of a terminal.
#pragma once

#include <string>
#include <string_view>

namespace server::top {

// Exactly `columns` wide in this locale, and safe: whatever is not plainly printable becomes \xNN.
// What is too long loses its middle, since both ends of a path or an address matter.
std::string cell(std::string_view raw, size_t columns);

// At most five columns: 0, 0.5, 999, 12.3k, 1.20M.
std::string short_count(double count);
// Likewise, in powers of 1024: 0, 512, 4.00K, 118M.
std::string short_size(double bytes);
// At most six: 85us, 1.2ms, 3.0s, 12min.
std::string short_time(double seconds);

// `columns` wide, of which `fraction` is filled.
std::string bar(double fraction, size_t columns);

}  // namespace server::top
