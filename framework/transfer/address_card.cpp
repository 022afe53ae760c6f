#include "framework/transfer/address_card.hpp"

#include <algorithm>

#include "framework/transfer/wire.hpp"

namespace moor {

bytes address_card::encode() const {
    byte_writer out;
    out.put(wire::version).put(admission).put(static_cast<std::uint32_t>(entries.size()));
    for (const entry& each : entries) out.put_text(each.transport).put_block(each.address);
    for (const rejection& each : declined) out.put_text(each.component).put_text(each.reason);
    return out.written();
}

address_card address_card::decode(byte_view published) {
    if (published.size() > 1_MiB) {
        throw error{status::unreachable, "its address is longer than the limit of 1 MiB"};
    }
    byte_reader in{published};
    if (in.take<std::uint32_t>() != wire::version) {
        throw error{status::unreachable,
                    "it runs another version of moor; install the same one on every node"};
    }
    address_card card{in.take<token>(), {}, {}};
    for (auto count = in.take<std::uint32_t>(); count != 0; --count) {
        std::string transport = in.take_text();
        const byte_view address = in.take_block();
        card.entries.push_back({std::move(transport), {address.begin(), address.end()}});
    }
    while (!in.rest().empty()) card.declined.push_back({in.take_text(), in.take_text()});
    return card;
}

const address_card::entry* address_card::find(std::string_view transport) const noexcept {
    const auto found = std::ranges::find(entries, transport, &entry::transport);
    return found == entries.end() ? nullptr : &*found;
}

} // namespace moor
