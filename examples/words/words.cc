#include <algorithm>
#include <string>
#include <vector>

// Return the different words of a text, in order.
std::vector<std::string> vocabulary(std::vector<std::string> words) {
    std::sort(words.begin(), words.end());
    words.erase(std::unique(words.begin(), words.end()), words.end());
    return words;
}
