# Prints one program that runs every indented block in the comments of the headers that it is given.
# A block that begins with `struct`, `template` or `BATON_MESSAGE` declares things for the others.
# Any other is the body of a function that has a `node`, and may use `assert` and `BATON_TRY`.

/^ *\/\/\/?     / {
  sub(/^ *\/\/\/?     /, "")
  if (block == "") {
    is_declaration = /^(struct |template |BATON_MESSAGE)/
    block = "#line " FNR " \"" FILENAME "\"\n"
  }
  block = block $0 "\n"
  next
}

block != "" {
  if (is_declaration) {
    declarations = declarations block
  } else {
    body = "[]([[maybe_unused]] const baton::Node& node) -> baton::Result<void> {\n"
    if (block ~ /auto node =/) body = "[](const baton::Node&) -> baton::Result<void> {\n"
    calls = calls body block "return {};\n}(baton::Node::start().unwrap()).unwrap();\n"
  }
  block = ""
}

END {
  if (calls == "") exit 1
  print "#undef NDEBUG"
  print "#include <algorithm>\n#include <baton/baton.hpp>\n#include <cassert>\n#include <thread>"
  # <baton/message.hpp> takes these two for granted.
  print "template <class T> struct Item { int index; T value; };"
  print "struct Job { int id; void* cache; };"
  print declarations
  print "int main(int argc, char** argv) {"
  print "if (auto code = baton::host<Counter>(argc, argv)) return *code;"
  print calls "}"
}
