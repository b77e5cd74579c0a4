baton_add_test(testing SOURCES fixture_test.cpp ranks_test.cpp LIBRARIES baton_test_support)
