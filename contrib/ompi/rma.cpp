// The BTL's calls for remote memory. None fails for lack of pinned memory: osc would take that for
// an error, and ob1's put pipeline would hang.
#include <limits>

#include "contrib/ompi/btl.hpp"

namespace moor::ompi {
namespace {

using handle = mca_btl_base_registration_handle_t;
using operation = atomic_update::operation;

constexpr std::size_t no_limit = std::numeric_limits<std::size_t>::max();

/// Where the data is copied anyway, fragments save a get's round trip, which matters up to here.
constexpr std::size_t shortest_copied_get = 256_KiB;

std::span<std::byte> memory_at(void* address, std::size_t size) noexcept {
    return {static_cast<std::byte*>(address), size};
}

access_rights rights_of(std::uint32_t flags) noexcept {
    const auto grant = [flags](std::uint32_t flag, access_rights right) {
        return (flags & flag) != 0 ? right : access_rights::local_read;
    };
    return grant(MCA_BTL_REG_FLAG_REMOTE_READ, access_rights::remote_read) |
           grant(MCA_BTL_REG_FLAG_REMOTE_WRITE, access_rights::remote_write) |
           grant(MCA_BTL_REG_FLAG_REMOTE_ATOMIC, access_rights::remote_atomic);
}

handle* expose(mca_btl_base_module_t* module, mca_btl_base_endpoint_t* endpoint, void* base,
               std::size_t size, std::uint32_t flags) noexcept {
    btl& self = btl::of(module);
    return self.guarded<handle*>(nullptr, [&]() -> handle* {
        const moor::endpoint* const reader =
            endpoint == MCA_BTL_ENDPOINT_ANY ? nullptr : &btl::peer_of(*endpoint);
        const access_rights rights = rights_of(flags);
        // Without a handle, ob1 sends the message in fragments.
        const bool for_send = reader != nullptr && rights == access_rights::remote_read;
        if (for_send && size < shortest_copied_get && self.link().always_copies(*reader)) {
            return nullptr;
        }
        // ob1 asks for remote writes on the target of its own get, which needs no such right.
        const bool for_own_get = reader != nullptr && rights == access_rights::remote_write;
        registration& made = self.registrations.take();
        made.exposed =
            self.link().expose(memory_at(base, size), rights,
                               for_own_get ? pinning::on_request : pinning::now_if_room, reader);
        made.key = made.exposed.key();
        return &made;
    });
}

int withdraw(mca_btl_base_module_t* module, handle* exposed) noexcept {
    auto& ended = static_cast<registration&>(*exposed);
    ended.exposed = {};
    btl::of(module).registrations.give_back(ended);
    return OPAL_SUCCESS;
}

/// A peer's handle lies inside one of Open MPI's headers, at any alignment.
remote_address place_of(std::uint64_t address, const handle* remote) noexcept {
    if (remote == nullptr) return {address, {}};
    return {address, byte_reader{std::as_bytes(std::span{remote, 1})}.take<remote_key>()};
}

template <class Start>
int start(mca_btl_base_module_t* module, const rma_callback& callback, Start begin) noexcept {
    btl& self = btl::of(module);
    return self.guarded<int>(OPAL_ERR_UNREACH, [&] {
        endpoint& peer = btl::peer_of(*callback.endpoint);
        rma_request& request = self.requests.take();
        request.owner = &self;
        request.callback = callback;
        begin(self.link(), peer, request);
        return OPAL_SUCCESS;
    });
}

template <direction Way>
int move(mca_btl_base_module_t* module, mca_btl_base_endpoint_t* endpoint, void* local,
         std::uint64_t address, handle* local_handle, handle* remote, std::size_t size,
         int /*flags*/, int /*order*/, mca_btl_base_rdma_completion_fn_t function, void* context,
         void* data) noexcept {
    return start(module, {endpoint, local, local_handle, function, context, data},
                 [&](messenger& link, moor::endpoint& peer, completion& done) {
                     if constexpr (Way == direction::get) {
                         link.get(peer, place_of(address, remote), memory_at(local, size), done);
                     } else {
                         link.put(peer, place_of(address, remote), memory_at(local, size), done);
                     }
                 });
}

int update(mca_btl_base_module_t* module, const rma_callback& callback, std::uint64_t address,
           const handle* remote, atomic_update change, int flags) noexcept {
    change.width = (flags & MCA_BTL_ATOMIC_FLAG_32BIT) != 0 ? 4 : 8;
    const auto before =
        memory_at(callback.local_address, callback.local_address == nullptr ? 0 : change.width);
    return start(module, callback, [&](messenger& link, endpoint& peer, rma_request& done) {
        if (remote != nullptr)
            return link.update(peer, place_of(address, remote), change, before, done);
        // For a window that this process has mapped, osc gives its own address and no handle.
        done.own_word = link.expose(memory_at(reinterpret_cast<void*>(address), change.width),
                                    access_rights::remote_atomic, pinning::on_request);
        link.update(link.reach(link.shape().self), {address, done.own_word.key()}, change, before,
                    done);
    });
}

std::optional<operation> operation_of(mca_btl_base_atomic_op_t requested) noexcept {
    switch (requested) {
    case MCA_BTL_ATOMIC_ADD:
        return operation::add;
    case MCA_BTL_ATOMIC_AND:
        return operation::bit_and;
    case MCA_BTL_ATOMIC_OR:
        return operation::bit_or;
    case MCA_BTL_ATOMIC_XOR:
        return operation::bit_xor;
    case MCA_BTL_ATOMIC_SWAP:
        return operation::swap;
    default:
        return std::nullopt;
    }
}

int fetch_and_update(mca_btl_base_module_t* module, mca_btl_base_endpoint_t* endpoint, void* local,
                     std::uint64_t address, handle* local_handle, handle* remote,
                     mca_btl_base_atomic_op_t requested, std::uint64_t operand, int flags,
                     int /*order*/, mca_btl_base_rdma_completion_fn_t function, void* context,
                     void* data) noexcept {
    const std::optional<operation> what = operation_of(requested);
    if (!what || (flags & MCA_BTL_ATOMIC_FLAG_FLOAT) != 0) return OPAL_ERR_NOT_SUPPORTED;
    return update(module, {endpoint, local, local_handle, function, context, data}, address, remote,
                  {.what = *what, .operand = operand}, flags);
}

int update_only(mca_btl_base_module_t* module, mca_btl_base_endpoint_t* endpoint,
                std::uint64_t address, handle* remote, mca_btl_base_atomic_op_t requested,
                std::uint64_t operand, int flags, int order,
                mca_btl_base_rdma_completion_fn_t function, void* context, void* data) noexcept {
    return fetch_and_update(module, endpoint, nullptr, address, nullptr, remote, requested, operand,
                            flags, order, function, context, data);
}

int compare_and_swap(mca_btl_base_module_t* module, mca_btl_base_endpoint_t* endpoint, void* local,
                     std::uint64_t address, handle* local_handle, handle* remote,
                     std::uint64_t expected, std::uint64_t value, int flags, int /*order*/,
                     mca_btl_base_rdma_completion_fn_t function, void* context,
                     void* data) noexcept {
    return update(module, {endpoint, local, local_handle, function, context, data}, address, remote,
                  {.what = operation::compare_swap, .operand = value, .expected = expected}, flags);
}

} // namespace

void rma_request::complete(status outcome) noexcept {
    own_word = {};
    if (outcome != status::success) return owner->operation_failed(*callback.endpoint, outcome);
    if (callback.function != nullptr) {
        callback.function(owner, callback.endpoint, callback.local_address, callback.local_handle,
                          callback.context, callback.data, OPAL_SUCCESS);
    }
    owner->requests.give_back(*this);
}

void offer_rma(mca_btl_base_module_t& module) noexcept {
    module.btl_flags |= MCA_BTL_FLAGS_RDMA | MCA_BTL_FLAGS_ATOMIC_OPS | MCA_BTL_FLAGS_ATOMIC_FOPS |
                        puts_complete_remotely;
    module.btl_atomic_flags = MCA_BTL_ATOMIC_SUPPORTS_ADD | MCA_BTL_ATOMIC_SUPPORTS_AND |
                              MCA_BTL_ATOMIC_SUPPORTS_OR | MCA_BTL_ATOMIC_SUPPORTS_XOR |
                              MCA_BTL_ATOMIC_SUPPORTS_SWAP | MCA_BTL_ATOMIC_SUPPORTS_CSWAP |
                              MCA_BTL_ATOMIC_SUPPORTS_32BIT | MCA_BTL_ATOMIC_SUPPORTS_GLOB;
    module.btl_registration_handle_size = sizeof(handle);
    // moor cuts transfers up and pins their local side itself.
    module.btl_get_limit = module.btl_put_limit = no_limit;
    module.btl_min_rdma_pipeline_size = module.btl_rdma_pipeline_frag_size = no_limit;
    module.btl_get_local_registration_threshold = no_limit;
    module.btl_put_local_registration_threshold = no_limit;
    module.btl_register_mem = expose;
    module.btl_deregister_mem = withdraw;
    module.btl_get = move<direction::get>;
    module.btl_put = move<direction::put>;
    module.btl_atomic_op = update_only;
    module.btl_atomic_fop = fetch_and_update;
    module.btl_atomic_cswap = compare_and_swap;
}

} // namespace moor::ompi
