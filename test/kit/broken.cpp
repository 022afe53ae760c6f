// A component called "broken" for each framework. Its parameter `fault` says what it gets wrong.
#include <csignal>
#include <cstdio>
#include <map>
#include <thread>

#include <unistd.h>

#include <moor/cpc.hpp>
#include <moor/memory.hpp>
#include <moor/path.hpp>
#include <moor/rte_host.hpp>

namespace moor::test {
namespace {

template <class Interface>
struct broken : Interface {
    static constexpr int priority = 0;
    static constexpr std::string_view summary = "Breaks a rule";

    struct params {
        std::string fault;
        void bind(binder& bind) { bind("fault", fault, "What it gets wrong"); }
    };

    explicit broken(const params& given) : fault{given.fault} {
        if (fault == "crashes") std::raise(SIGKILL);
        if (fault == "exits") ::_exit(0);
        if (fault == "hangs") ::pause();
        if (fault == "chats") std::puts("hello");
        if (fault == "keeps a descriptor") check_errno(::dup(0), "dup");
        if (fault == "keeps a thread") std::thread{::pause}.detach();
    }

    std::string fault;
};

/// Never evicts, and never learns of a loss.
struct pool final : broken<mpool> {
    using resources = mpool_resources;

    struct cached : region {
        using region::pin_;
    };

    pool(context& /*owner*/, const params& given, const resources& offered)
        : broken{given}, pins{offered.pins} {}
    ~pool() override {
        if (fault != "leaks pins") return;
        for (auto& entry : regions) static_cast<void>(entry.second.pin_.release());
    }

    status acquire(std::span<const std::byte> memory, access_rights rights,
                   region*& result) noexcept override {
        const auto page = static_cast<std::uintptr_t>(::getpagesize());
        const auto start = reinterpret_cast<std::uintptr_t>(memory.data());
        const std::uintptr_t begin = start / page * page;
        const std::uintptr_t from = fault == "forgets the offset" ? begin : start;
        const std::uintptr_t end = (from + memory.size() + page - 1) / page * page;
        cached& found = regions[{begin, end}];
        result = &found;
        const bool has_pin =
            found.pin_ ||
            pins.pin({reinterpret_cast<const std::byte*>(begin), end - begin},
                     fault == "opens all" ? access_rights::all : rights, found.pin_) == 0;
        return has_pin ? status::success : status::failure;
    }
    void release(region& /*held*/) noexcept override {}

    registrar& pins;
    std::map<std::pair<std::uintptr_t, std::uintptr_t>, cached> regions;
};

/// Reports nothing.
struct monitor final : broken<memory_monitor> {
    monitor(context& /*owner*/, const params& given, const resources& /*none*/) : broken{given} {}

    bool watch(address_range /*pages*/) noexcept override { return fault != "watches nothing"; }
    [[nodiscard]] bool reports_ahead() const noexcept override { return true; }
};

struct resolver final : broken<path_resolver> {
    resolver(context& owner, const params& given, const resources& offered)
        : broken{given},
          guard{offered.guard},
          sound{owner.select_first<path_resolver>(offered, "local")} {}

    path_search resolve(const path_destination& destination, path_handler on_done) override {
        path_result found = *sound->resolve(destination, {}).result;
        if (fault == "swaps the ends") std::swap(found.path->sgid, found.path->dgid);
        if (fault == "calls back at once") on_done(found);
        const auto handler = std::make_shared<path_handler>(std::move(on_done));
        // Holding the handler strongly is a fault too.
        timers.push_back(guard.after({}, [handler, found] { (*handler)(found); }));
        return {.waiting = handler};
    }

    strand& guard;
    std::unique_ptr<path_resolver> sound;
    std::vector<subscription> timers;
};

struct launcher final : broken<rte> {
    using resources = host_rte_resources;

    launcher(context& /*owner*/, const params& given, resources offered)
        : broken{given}, host{std::move(offered)} {}

    [[nodiscard]] job_shape shape() const override {
        return fault == "counts no neighbours" ? job_shape{host.job.self, host.job.ranks, 0}
                                               : host.job;
    }
    void publish(byte_view address) override {
        host.publish(fault == "cuts addresses" ? address.first(1_KiB) : address);
    }
    bytes lookup(process_name peer) override {
        return host.lookup({peer.job, peer.rank % host.job.ranks});
    }

    resources host;
};

struct carrier final : broken<transport>, transport_events {
    carrier(context& owner, const params& given, const resources& offered)
        : broken{given},
          events{offered.events},
          sound{owner.select_first<transport>(
              resources{offered.serial, *this, offered.job, checked(offered.admission)}, "shm")} {}

    [[nodiscard]] token checked(const token& given) const {
        return fault == "admits all" ? token{} : given;
    }

    [[nodiscard]] bytes address() const override { return sound->address(); }
    channel& reach(const peer_address& peer) override {
        return sound->reach({peer.name, checked(peer.admission), peer.address});
    }
    bool poll(arrival& next) noexcept override {
        if (!sound->poll(next)) return false;
        if (fault != "drops" || ++arrivals != 10) return true;
        sound->release();
        return false;
    }
    void release() noexcept override { sound->release(); }
    bool close() noexcept override { return fault == "says no goodbye" || sound->close(); }

    void finished(rma_operation& /*operation*/, status /*outcome*/) noexcept override {}
    void lost(channel& way, const std::string& reason) noexcept override {
        if (fault != "hides losses") events.lost(way, reason);
    }
    void needs_polling() noexcept override {
        if (fault != "sleeps") events.needs_polling();
    }

    transport_events& events;
    std::unique_ptr<transport> sound;
    unsigned arrivals = 0;
};

struct manager final : broken<cpc> {
    manager(context& owner, const params& given, resources offered) : broken{given} {
        offered.on_request = [this, pass_on = offered.on_request](cpc& /*by*/,
                                                                  std::unique_ptr<cpc_link> link,
                                                                  connection_request request) {
            if (fault == "loses the terms") request.terms = {};
            if (fault == "refuses by itself") return link->refuse(refusal::unable);
            pass_on(*this, std::move(link), request);
        };
        sound = owner.select_first<cpc>(offered, "oob");
    }

    [[nodiscard]] bytes address() const override { return sound->address(); }
    std::unique_ptr<cpc_link> connect(const port_address& remote, byte_view listener,
                                      const connection_request& request, ibv_qp& queue_pair,
                                      link_events& events) override {
        if (fault == "reports at once") events.sent();
        return sound->connect(remote, listener, request, queue_pair, events);
    }

    std::unique_ptr<cpc> sound;
};

struct undocumented final : memory_monitor {
    static constexpr int priority = 0;
    static constexpr std::string_view summary = "Does not explain its parameter";

    struct params {
        int knob = 0;
        void bind(binder& bind) { bind("knob", knob, ""); }
    };

    undocumented(context& /*owner*/, const params& /*given*/, const resources& /*none*/) {}
    bool watch(address_range /*pages*/) noexcept override { return false; }
    [[nodiscard]] bool reports_ahead() const noexcept override { return true; }
};

} // namespace
} // namespace moor::test

MOOR_COMPONENT(cpc, broken, moor::test::manager);
MOOR_COMPONENT(memory, broken, moor::test::monitor);
MOOR_COMPONENT(memory, undocumented, moor::test::undocumented);
MOOR_COMPONENT(mpool, broken, moor::test::pool);
MOOR_COMPONENT(path, broken, moor::test::resolver);
MOOR_COMPONENT(rte, broken, moor::test::launcher);
MOOR_COMPONENT(transport, broken, moor::test::carrier);
