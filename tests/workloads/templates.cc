// Never run: compiling it is the workload.
#include <regex>

bool is_word(const std::string &text) {
    return std::regex_match(text, std::regex("[a-z]+"));
}
