#include "tests/builds/service.hpp"

int main(int argc, char** argv) { return baton::host<service::Users>(argc, argv).value_or(2); }
