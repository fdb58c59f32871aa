// typeid, for programs that may be compiled without RTTI, in whole or in part.
#pragma once

#include <rdmapool/detail/namespace.h>

#include <new>
#include <type_traits>
#include <typeinfo>

namespace rdmapool::detail {

// Equal only to itself: libstdc++ compares a name that starts with * by its address.
class UnnamedType : public std::type_info {
 public:
  UnnamedType() noexcept : std::type_info(name_) {}

 private:
  char name_[2] = "*";
};

template <class T>
const std::type_info& describe_type() noexcept {
#ifdef __cpp_rtti
  return typeid(T);
#else
  // Never destroyed, so that a static object's destructor can still ask.
  alignas(UnnamedType) static char storage[sizeof(UnnamedType)];
  static const UnnamedType* const type = ::new (storage) UnnamedType;
  return *type;
#endif
}

template <class T>
const std::type_info& type_of() noexcept {
  // Not inlined, so that files with and without RTTI all use the one copy that the linker keeps.
  auto* volatile describe = &describe_type<std::remove_cv_t<T>>;
  return describe();
}

}  // namespace rdmapool::detail
