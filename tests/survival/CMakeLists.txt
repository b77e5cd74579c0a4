add_library(survival_support OBJECT holdings.cpp process.cpp)
baton_configure(survival_support)
target_link_libraries(survival_support PUBLIC baton_test_support)

if(BATON_CRASH_POINTS)
  baton_add_test(crash SOURCES crash_test.cpp role.cpp LIBRARIES survival_support)
endif()
baton_add_test(chaos SOURCES chaos_test.cpp juggler.cpp LIBRARIES survival_support)
baton_add_test(limits
  SOURCES descriptors_test.cpp keeper.cpp limits_test.cpp remains_test.cpp
  LIBRARIES survival_support)

# The soak sends it 100 million messages.
target_compile_options(chaos_test PRIVATE -O1)
