// The mpool framework: caches of registered memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <utility>

#include <moor/context.hpp>

#define MOOR_API_mpool "1"

namespace moor {

/// What may be done to a region besides reading it locally. The values are those of the C API.
enum class access_rights : unsigned {
    local_read = 0,
    local_write = 1,
    remote_read = 2,
    remote_write = 4,
    remote_atomic = 8,
    all = 15,
};

constexpr access_rights operator|(access_rights left, access_rights right) noexcept {
    return access_rights{static_cast<unsigned>(left) | static_cast<unsigned>(right)};
}
constexpr bool allows(access_rights granted, access_rights wanted) noexcept {
    return (granted | wanted) == granted;
}

/// Pinned pages. Destroying this unpins them, on any thread.
class MOOR_EXPORT pinned {
public:
    virtual ~pinned() = default;
};

/// Pins memory on behalf of a pool, which it must outlive.
class MOOR_EXPORT registrar {
public:
    virtual ~registrar() = default;

    /// Pins whole pages. Returns 0 or an errno; ENOMEM and EAGAIN make the pool evict and retry.
    virtual int pin(std::span<const std::byte> pages, access_rights rights,
                    std::unique_ptr<pinned>& result) noexcept = 0;
};

/// A registration that a pool hands out.
class region {
public:
    /// What the registrar made, as the type that it made.
    template <class Pinned>
    [[nodiscard]] const Pinned& handle() const noexcept {
        return static_cast<const Pinned&>(*pin_);
    }

protected:
    std::unique_ptr<pinned> pin_;
};

/// What every pool needs. A component's own resources type may name this as its `general` type.
struct mpool_resources {
    static constexpr resource_id id{"mpool_resources", 1};
    registrar& pins;
};

/// A cache of registrations. Safe from any thread.
class MOOR_EXPORT mpool : public context_component {
public:
    static constexpr framework_id framework{"mpool", MOOR_API_mpool};

    /// Finds or makes a region that covers `memory`, and keeps it pinned until it is released.
    /// status::out_of_resource means that nothing more can be evicted; status::bad_address, that
    /// these pages cannot be pinned at all.
    virtual status acquire(std::span<const std::byte> memory, access_rights rights,
                           region*& result) noexcept = 0;
    virtual void release(region& held) noexcept = 0;
};

/// Holds a region, or the reason why there is none.
class lease {
public:
    lease() = default;
    lease(mpool& pool, std::span<const std::byte> memory, access_rights rights) noexcept
        : pool_{&pool}, outcome_{pool.acquire(memory, rights, region_)} {}
    lease(lease&& other) noexcept
        : pool_{other.pool_},
          region_{other.region_},
          outcome_{std::exchange(other.outcome_, status::not_available)} {}
    lease& operator=(lease other) noexcept {
        std::swap(pool_, other.pool_);
        std::swap(region_, other.region_);
        std::swap(outcome_, other.outcome_);
        return *this;
    }
    ~lease() {
        if (*this) pool_->release(*region_);
    }

    explicit operator bool() const noexcept { return outcome_ == status::success; }
    [[nodiscard]] status outcome() const noexcept { return outcome_; }
    const region& operator*() const noexcept { return *region_; }
    const region* operator->() const noexcept { return region_; }

private:
    mpool* pool_ = nullptr;
    region* region_ = nullptr;
    status outcome_ = status::not_available;
};

} // namespace moor
