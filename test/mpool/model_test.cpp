// Random calls, checked against a plain list of what the registrar has pinned.
#include <algorithm>
#include <random>
#include <vector>

#include <gtest/gtest.h>

#include "test/mpool/rig.hpp"

namespace moor::test {
namespace {

constexpr std::size_t memory_pages = 200;

class model {
public:
    model(unsigned seed, std::string_view component)
        : random_{seed},
          budget_pages_{8 + pick(300)},
          most_entries_{2 + pick(200)},
          rig_{{{"memory_budget", in_pages(budget_pages_)},
                {"mpool_grdma_max_entries", std::to_string(most_entries_)},
                {"mpool_rcache_max_entries", std::to_string(most_entries_)}},
               component} {
        rig_.pins.on_unpin = [this](const counting_registrar::record& gone) {
            EXPECT_EQ(pins_.at(gone.serial).holders, 0) << "unpinned while held";
            pins_.erase(gone.serial);
        };
    }

    void step() {
        const std::size_t action = pick(10);
        if (action == 0) {
            lose(random_range());
        } else if (action < 6) {
            acquire(random_range(),
                    access_rights{pick(2) == 0 ? 15U : static_cast<unsigned>(pick(16))});
        } else if (!leases_.empty()) {
            std::swap(leases_[pick(leases_.size())], leases_.back());
            release_last();
        }
        ASSERT_LE(rig_.pins.bytes, budget_pages_ * page);
        ASSERT_LE(rig_.pins.entries, most_entries_);
        for (const auto& [serial, pin] : pins_) ASSERT_TRUE(!pin.lost || pin.holders != 0);
    }

    ~model() {
        while (!leases_.empty()) release_last();
    }

private:
    struct pin_facts {
        address_range pages;
        access_rights rights;
        unsigned holders = 0;
        bool lost = false;
    };

    std::size_t pick(std::size_t below) { return random_() % below; }

    std::span<std::byte> random_range() {
        const std::size_t length = 1 + pick(page << pick(6));
        return memory_.pages().subspan(pick(memory_pages * page - length), length);
    }

    void acquire(std::span<std::byte> wanted, access_rights rights) {
        const address_range bytes = range_of(wanted);
        const address_range pages{bytes.begin / page * page, whole_pages(bytes.end)};
        const auto serves = [&](const pin_facts& pin) {
            return !pin.lost && pin.pages.covers(pages) && allows(pin.rights, rights);
        };
        bool should_hit = false;
        std::size_t held_bytes = 0;
        std::size_t held_entries = 0;
        for (const auto& [serial, pin] : pins_) {
            should_hit = should_hit || serves(pin);
            held_bytes += pin.holders != 0 ? pin.pages.size() : 0;
            held_entries += pin.holders != 0 ? 1 : 0;
        }
        const bool fits =
            held_bytes + pages.size() <= budget_pages_ * page && held_entries < most_entries_;
        const bool has_room =
            rig_.pins.bytes + pages.size() <= budget_pages_ * page && pins_.size() < most_entries_;
        const std::size_t entries_before = pins_.size();
        const std::size_t pins_before = rig_.pins.pins;

        lease held = rig_.hold(wanted, rights);
        ASSERT_EQ(held.outcome(), should_hit || fits ? status::success : status::out_of_resource);
        if (should_hit || has_room || !fits) {
            ASSERT_EQ(pins_.size(), entries_before) << "evicted for nothing";
        }
        if (!held) return;

        const auto& record = record_of(held);
        ASSERT_EQ(record.serial <= pins_before, should_hit);
        if (!should_hit) {
            ASSERT_EQ(record.pages.size(), pages.size());
            ASSERT_EQ(record.rights, rights);
            pins_[record.serial] = {record.pages, record.rights};
        }
        ASSERT_TRUE(serves(pins_.at(record.serial)));
        ++pins_.at(record.serial).holders;
        leases_.push_back(std::move(held));
    }

    void release_last() {
        --pins_.at(record_of(leases_.back()).serial).holders;
        leases_.pop_back();
    }

    void lose(std::span<std::byte> gone) {
        std::size_t survivors = 0;
        for (auto& [serial, pin] : pins_) {
            pin.lost = pin.lost || pin.pages.overlaps(range_of(gone));
            survivors += !pin.lost || pin.holders != 0 ? 1 : 0;
        }
        invalidate(range_of(gone).begin, gone.size());
        ASSERT_TRUE(rig_.owner.budget().reserve(0)); // Applies the loss now.
        ASSERT_EQ(pins_.size(), survivors);
    }

    std::mt19937 random_;
    const std::size_t budget_pages_;
    const std::size_t most_entries_;
    const mapping memory_{memory_pages * page};
    std::map<std::size_t, pin_facts> pins_;
    pool_rig rig_;
    std::vector<lease> leases_;
};

TEST(Model, AgreesWithTheCache) {
    for (unsigned seed = 1; seed <= 40; ++seed) {
        model checked{seed, seed % 2 == 0 ? "grdma" : "rcache"};
        for (int step = 0; step != 3000; ++step) {
            checked.step();
            ASSERT_FALSE(HasFailure()) << "seed " << seed << ", step " << step;
        }
    }
}

} // namespace
} // namespace moor::test
