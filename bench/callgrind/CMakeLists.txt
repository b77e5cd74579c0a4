find_path(VALGRIND_INCLUDE_DIR valgrind/callgrind.h REQUIRED)

add_executable(counted_trips counted_trips.cpp)
baton_configure(counted_trips)
target_include_directories(counted_trips SYSTEM PRIVATE "${VALGRIND_INCLUDE_DIR}")
target_link_libraries(counted_trips PRIVATE baton::baton fmt::fmt)
target_link_options(counted_trips PRIVATE LINKER:--wrap=epoll_wait)
