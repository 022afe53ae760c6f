#include "test/mpool/neighbour.hpp"

#include <array>
#include <random>

#include "test/mpool/restrictions.hpp"
#include "test/mpool/uring_registrar.hpp"

namespace moor::test {
namespace {

struct node_budget final : shared_limit {
    explicit node_budget(std::size_t buffers) : bytes{buffers * buffer_size} {}

    std::unique_ptr<registrar> enter(settings& chosen) const override {
        chosen["node_memory_budget"] = std::to_string(bytes);
        chosen["memory_budget"] = "unlimited";
        return nullptr;
    }

    std::size_t bytes;
};

struct uring_limit final : shared_limit {
    /// The rings themselves are charged too.
    explicit uring_limit(std::size_t buffers) : bytes{(buffers + 1) * buffer_size - page} {}

    std::unique_ptr<registrar> enter(settings& /*chosen*/) const override {
        limit_locked_memory(bytes, bytes);
        become(user);
        return std::make_unique<uring_registrar>();
    }

    std::size_t bytes;
    uid_t user = unused_user();
};

} // namespace

std::unique_ptr<shared_limit> make_node_budget(std::size_t buffers, std::size_t /*processes*/) {
    return std::make_unique<node_budget>(buffers);
}

std::unique_ptr<shared_limit> make_uring_limit(std::size_t buffers, std::size_t /*processes*/) {
    return std::make_unique<uring_limit>(buffers);
}

neighbour::neighbour(const shared_limit& limit, settings chosen)
    : process_{std::make_unique<remote<node_member>>([&] {
          ::setenv("TMPDIR", chosen.at("node_directory").c_str(), 1); // It is killed in the end.
          auto real = limit.enter(chosen);
          return std::make_unique<node_member>(std::move(real), chosen);
      })} {
    use_first(0); // Waits until it is ready.
}

neighbour::~neighbour() = default;

std::int64_t neighbour::use(std::int64_t buffer) const {
    return process_->call(
        [](node_member& own, std::int64_t number) {
            return static_cast<std::int64_t>(own.rig.use(own.buffer(number)));
        },
        buffer);
}

std::int64_t neighbour::use_first(std::int64_t count) const {
    return process_->call(
        [](node_member& own, std::int64_t end) {
            std::int64_t refused = 0;
            for (std::int64_t number = 0; number != end; ++number) {
                if (own.rig.use(own.buffer(number)) == 0) ++refused;
            }
            return refused;
        },
        count);
}

std::int64_t neighbour::hold_first(std::int64_t count) const {
    return process_->call(
        [](node_member& own, std::int64_t end) {
            own.held.clear();
            std::int64_t refused = 0;
            for (std::int64_t number = 0; number != end; ++number) {
                if (!own.held.emplace_back(own.rig.hold(own.buffer(number)))) ++refused;
            }
            return refused;
        },
        count);
}

std::pair<std::chrono::nanoseconds, bool> neighbour::time_use(std::int64_t buffer) const {
    const std::int64_t signed_time = process_->call(
        [](node_member& own, std::int64_t number) {
            const auto start = std::chrono::steady_clock::now();
            const bool granted = own.rig.use(own.buffer(number)) != 0;
            const std::chrono::nanoseconds time = std::chrono::steady_clock::now() - start;
            return granted ? time.count() : -time.count();
        },
        buffer);
    return {std::chrono::nanoseconds{std::abs(signed_time)}, signed_time > 0};
}

std::int64_t neighbour::entries() const {
    return process_->call([](node_member& own, std::int64_t) {
        return static_cast<std::int64_t>(own.rig.pins.entries);
    });
}

void neighbour::start_competing(std::int64_t acquires) const {
    process_->start(
        [](node_member& own, std::int64_t count) {
            std::mt19937 random{static_cast<unsigned>(::getpid())};
            std::array<lease, 2> held;
            std::int64_t refused = 0;
            for (std::int64_t done = 0; done != count; ++done) {
                lease& oldest = held.at(done % 2);
                oldest = {};
                oldest = own.rig.hold(own.buffer(static_cast<std::int64_t>(random() % 16)));
                if (!oldest) ++refused;
            }
            return refused;
        },
        acquires);
}

neighbourhood::neighbourhood(limit_maker make_limit, std::size_t buffers, std::size_t processes,
                             settings chosen)
    : chosen_{std::move(chosen)}, limit_{make_limit(buffers, processes)} {
    std::filesystem::permissions(directory(),
                                 std::filesystem::perms::all | std::filesystem::perms::sticky_bit);
    chosen_.emplace("node_directory", directory());
    while (members_.size() != processes) add();
}

const neighbour& neighbourhood::add() {
    return members_.emplace_back(*limit_, chosen_);
}

std::int64_t neighbourhood::compete(std::int64_t acquires_each) const {
    for (const neighbour& member : members_) member.start_competing(acquires_each);
    std::int64_t refused = 0;
    for (const neighbour& member : members_) refused += member.process().finish();
    return refused;
}

} // namespace moor::test
