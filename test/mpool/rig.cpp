#include "test/mpool/rig.hpp"

#include <thread>

namespace moor::test {
namespace {

runtime_options options_from(settings chosen, const temporary_folder& node) {
    chosen.emplace("node_directory", node.path());
    runtime_options options;
    for (const auto& [name, value] : chosen) options.settings.push_back({name, value});
    return options;
}

} // namespace

counting_registrar::record::record(counting_registrar& by, address_range range,
                                   access_rights granted)
    : maker{by}, pages{range}, rights{granted}, serial{++by.pins} {
    ++maker.entries;
    maker.bytes += pages.size();
}

counting_registrar::record::~record() {
    if (maker.on_unpin) maker.on_unpin(*this);
    maker.bytes -= pages.size();
    --maker.entries;
}

int counting_registrar::pin(std::span<const std::byte> pages, access_rights rights,
                            std::unique_ptr<pinned>& result) noexcept {
    ++attempts;
    if (const int cause = refuse ? refuse(range_of(pages)) : 0) return cause;
    std::unique_ptr<pinned> real_pin;
    if (const int cause = real ? real->pin(pages, rights, real_pin) : 0) return cause;
    auto made = std::make_unique<record>(*this, range_of(pages), rights);
    made->real = std::move(real_pin);
    result = std::move(made);
    return 0;
}

pool_rig::pool_rig(const settings& chosen, std::string_view component)
    : owner{options_from(chosen, node)},
      pool{owner.create_mpool(mpool_resources{pins}, component)} {}

std::size_t pool_rig::use(std::span<const std::byte> memory, access_rights rights) const {
    const lease held = hold(memory, rights);
    return held ? record_of(held).serial : 0;
}

bool eventually(const std::function<bool()>& condition) {
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds{30};
    while (!condition()) {
        if (std::chrono::steady_clock::now() > deadline) return false;
        std::this_thread::sleep_for(std::chrono::milliseconds{1});
    }
    return true;
}

} // namespace moor::test
