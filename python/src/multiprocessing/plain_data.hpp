#pragma once

#include <nanobind/nanobind.h>

#include <cstddef>
#include <cstdint>

namespace baton::python::mp {

/// *Plain* data is a few of Python's own scalars and containers, and NumPy's numbers and arrays.
/// Encoding and decoding it run none of the program's code, so neither has to be guarded.
enum class Plainness : std::uint8_t { other, plain_with_large_arrays, plain };

/// Needs the GIL.
Plainness plainness_of(nanobind::handle object);

/// About how many bytes `object` takes if it is plain without large arrays, and otherwise zero.
/// Here it may have long lists of numbers too. Needs the GIL.
std::size_t plain_size_of(nanobind::handle object);

}  // namespace baton::python::mp
