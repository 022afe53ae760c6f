#include "test/bench/cache_contestants.hpp"

#include <array>
#include <limits>
#include <stdexcept>
#include <string>
#include <thread>

#include <linux/userfaultfd.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <ucm/api/ucm.h>

#include <moor/file_descriptor.hpp>
#include <moor/moor.h>
#include <moor/topology.hpp>

#include "contrib/ompi/opal.hpp"

extern "C" {
#include <opal/mca/memory/base/base.h>
#include <opal/mca/rcache/base/base.h>
#include <opal/memoryhooks/memory.h>
#include <opal/runtime/opal.h>
#include <opal/runtime/opal_params.h>
#include <ucs/memory/rcache.h>
}

namespace moor::bench {
namespace {

void require(bool success, const char* what) {
    if (!success) [[unlikely]] {
        throw std::runtime_error{std::string{what} + " failed"};
    }
}

void check_moor(int status) {
    if (status != MOOR_SUCCESS) throw std::runtime_error{moor_last_error()};
}

class moor_cache final : public contestant {
public:
    moor_cache(std::size_t capacity, bool host_reports, const std::string& monitors) {
        const std::string budget = "memory_budget=" + std::to_string(capacity);
        const std::string memory = "memory=" + monitors;
        const std::array<const char*, 4> params{budget.c_str(), memory.c_str(),
                                                host_reports ? "memory_host_reports=1" : nullptr};
        check_moor(moor_open(params.data(), &context_));
        if (host_reports) hook_as_open_mpi_does();

        const moor_registrar registrar{this,
                                       [](void* self, void*, size_t, unsigned, void**) {
                                           ++static_cast<moor_cache*>(self)->pins;
                                           return 0;
                                       },
                                       [](void*, void*) {}};
        check_moor(moor_mpool_create(context_, "grdma", &registrar, &pool_));
    }

    void use(std::span<std::byte* const> addresses, std::size_t length) override {
        for (std::byte* address : addresses) {
            moor_region* region = nullptr;
            check_moor(moor_mpool_acquire(pool_, address, length, MOOR_ACCESS_ALL, &region));
            moor_mpool_release(pool_, region);
        }
    }

private:
    void hook_as_open_mpi_does() {
        require(
            opal_init_util(nullptr, nullptr) == 0 && opal_mem_hooks_init() == 0 &&
                mca_base_framework_open(&opal_memory_base_framework, MCA_BASE_OPEN_DEFAULT) == 0,
            "opening Open MPI's hooks");
        const auto report = [](void* start, size_t length, void* context, bool) {
            moor_invalidate(static_cast<moor_context*>(context), start, length);
        };
        require(opal_mem_hooks_register_release(report, context_) == 0, "hooking");
    }

    moor_context* context_ = nullptr;
    moor_mpool* pool_ = nullptr;
};

class ucx_cache final : public contestant {
public:
    explicit ucx_cache(std::size_t capacity) {
        static constexpr ucs_rcache_ops_t calls{
            [](void* self, ucs_rcache_t*, void*, ucs_rcache_region_t*, uint16_t) {
                ++static_cast<ucx_cache*>(self)->pins;
                return UCS_OK;
            },
            [](void*, ucs_rcache_t*, ucs_rcache_region_t*) {},
            [](void*, ucs_rcache_t*, ucs_rcache_region_t*, char* text, size_t) { *text = '\0'; }};
        constexpr auto no_limit = std::numeric_limits<std::size_t>::max();
        const ucs_rcache_params_t params{.region_struct_size = sizeof(ucs_rcache_region_t),
                                         .alignment = page_size(),
                                         .max_alignment = page_size(),
                                         .ucm_events = UCM_EVENT_VM_UNMAPPED,
                                         .ucm_event_priority = 1000,
                                         .ops = &calls,
                                         .context = this,
                                         .flags = 0,
                                         .max_regions = no_limit,
                                         .max_size = capacity,
                                         .max_unreleased = no_limit};
        require(ucs_rcache_create(&params, "bench", nullptr, &cache_) == UCS_OK,
                "ucs_rcache_create");
    }

    void use(std::span<std::byte* const> addresses, std::size_t length) override {
        for (std::byte* address : addresses) {
            ucs_rcache_region_t* region = nullptr;
            require(ucs_rcache_get(cache_, address, length, PROT_READ | PROT_WRITE, nullptr,
                                   &region) == UCS_OK,
                    "ucs_rcache_get");
            ucs_rcache_region_put(cache_, region);
        }
    }

private:
    ucs_rcache_t* cache_ = nullptr;
};

/// It has no cap of its own, and evicts when the pin is refused.
class open_mpi_cache final : public contestant {
public:
    explicit open_mpi_cache(std::size_t capacity) : room_{capacity} {
        require(opal_init(nullptr, nullptr) == 0, "opal_init");
        opal_leave_pinned = 1;
        require(mca_base_framework_open(&opal_rcache_base_framework, MCA_BASE_OPEN_DEFAULT) == 0,
                "opening rcache");
        std::string name = "bench";
        mca_rcache_base_resources_t resources{
            name.data(), this, sizeof(mca_rcache_base_registration_t),
            [](void* user, void*, size_t length, mca_rcache_base_registration_t*) -> int {
                auto& self = *static_cast<open_mpi_cache*>(user);
                if (self.room_ < length) return OPAL_ERR_OUT_OF_RESOURCE;
                self.room_ -= length;
                ++self.pins;
                return OPAL_SUCCESS;
            },
            [](void* user, mca_rcache_base_registration_t* gone) -> int {
                static_cast<open_mpi_cache*>(user)->room_ +=
                    static_cast<std::size_t>(gone->bound - gone->base) + 1;
                return OPAL_SUCCESS;
            }};
        cache_ = mca_rcache_base_module_create("grdma", nullptr, &resources);
        require(cache_ != nullptr, "mca_rcache_base_module_create");
    }

    void use(std::span<std::byte* const> addresses, std::size_t length) override {
        for (std::byte* address : addresses) {
            mca_rcache_base_registration_t* region = nullptr;
            require(cache_->rcache_register(cache_, address, length, 0, MCA_RCACHE_ACCESS_ANY,
                                            &region) == OPAL_SUCCESS,
                    "rcache_register");
            cache_->rcache_deregister(cache_, region);
        }
    }

private:
    std::size_t room_;
    mca_rcache_base_module_t* cache_ = nullptr;
};

class system_call final : public contestant {
public:
    system_call() {
        uffdio_api handshake{UFFD_API, 0, 0};
        require(::ioctl(events_.get(), UFFDIO_API, &handshake) == 0, "userfaultfd");
        // With a second thread, as moor has, the kernel counts references to the descriptor.
        std::thread{::pause}.detach();
    }

    void use(std::span<std::byte* const> addresses, std::size_t /*length*/) override {
        const uffdio_writeprotect nothing{};
        for (std::size_t left = addresses.size(); left != 0; --left) {
            ::ioctl(events_.get(), UFFDIO_WRITEPROTECT, &nothing);
        }
    }

private:
    file_descriptor events_{static_cast<int>(::syscall(SYS_userfaultfd, UFFD_USER_MODE_ONLY))};
};

} // namespace

std::unique_ptr<contestant> make_moor_with_host_reports(std::size_t capacity) {
    return std::make_unique<moor_cache>(capacity, true, "host,uffd");
}
std::unique_ptr<contestant> make_moor_with_hooks_alone(std::size_t capacity) {
    return std::make_unique<moor_cache>(capacity, true, "host");
}
std::unique_ptr<contestant> make_moor_by_default(std::size_t capacity) {
    return std::make_unique<moor_cache>(capacity, false, "uffd");
}
std::unique_ptr<contestant> make_ucx(std::size_t capacity) {
    return std::make_unique<ucx_cache>(capacity);
}
std::unique_ptr<contestant> make_open_mpi(std::size_t capacity) {
    return std::make_unique<open_mpi_cache>(capacity);
}
std::unique_ptr<contestant> make_system_call(std::size_t /*capacity*/) {
    return std::make_unique<system_call>();
}

} // namespace moor::bench
