#include <unistd.h>

#include <moor/transport.hpp>

namespace moor {

token token::random() {
    token made;
    check_errno(::getentropy(made.words_.data(), sizeof made.words_), "getentropy");
    return made;
}

bool token::matches(const token& other) const noexcept {
    return ((words_[0] ^ other.words_[0]) | (words_[1] ^ other.words_[1])) == 0;
}

} // namespace moor
