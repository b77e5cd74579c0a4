#include "baton/shape.hpp"

#include <ostream>

namespace baton {

std::string to_string(Shape shape) {
  std::string text = "[";
  for (std::size_t dim = 0; dim < shape.size(); ++dim) {
    if (dim == kMaxRank) return text + ", ...]";
    if (dim != 0) text += ", ";
    text += std::to_string(shape[dim]);
  }
  return text + ']';
}

std::ostream& operator<<(std::ostream& out, Shape shape) { return out << to_string(shape); }

}  // namespace baton
