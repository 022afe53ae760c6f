// The BTL's calls for messages.
#include <algorithm>

#include "contrib/ompi/btl.hpp"

namespace moor::ompi {
namespace {

/// Up to here a copy beats a rendezvous. ob1's header counts against it.
constexpr std::size_t eager_limit = 32_KiB + 128;

byte_view view_of(const mca_btl_base_segment_t& segment) noexcept {
    return {static_cast<const std::byte*>(segment.seg_addr.pval), segment.seg_len};
}

/// The user's bytes where they lie, or null if they must be packed.
std::byte* contiguous_data(const opal_convertor_t& source) noexcept {
    if (opal_convertor_need_buffers(&source) != 0) return nullptr;
    void* start = nullptr;
    opal_convertor_get_current_pointer(&source, &start);
    return static_cast<std::byte*>(start);
}

std::size_t pack(opal_convertor_t& source, std::span<std::byte> room) noexcept {
    iovec target{room.data(), room.size()};
    std::uint32_t targets = 1;
    std::size_t packed = room.size();
    opal_convertor_pack(&source, &target, &targets, &packed);
    return packed;
}

mca_btl_base_descriptor_t* allocate(mca_btl_base_module_t* module,
                                    mca_btl_base_endpoint_t* /*endpoint*/, std::uint8_t /*order*/,
                                    std::size_t size, std::uint32_t flags) noexcept {
    btl& self = btl::of(module);
    return self.guarded<mca_btl_base_descriptor_t*>(nullptr, [&] {
        send_descriptor& made = self.descriptors.take();
        if (made.buffer.size() < size) made.buffer.resize(size);
        made.owner = &self;
        made.segments = {{{{.pval = made.buffer.data()}, size}, {}}};
        made.des_segments = made.segments.data();
        made.des_segment_count = 1;
        made.des_cbfunc = nullptr;
        made.des_flags = flags;
        made.order = MCA_BTL_NO_ORDER;
        return &made;
    });
}

int release(mca_btl_base_module_t* module, mca_btl_base_descriptor_t* descriptor) noexcept {
    btl::of(module).descriptors.give_back(static_cast<send_descriptor&>(*descriptor));
    return OPAL_SUCCESS;
}

mca_btl_base_descriptor_t* prepare(mca_btl_base_module_t* module, mca_btl_base_endpoint_t* endpoint,
                                   opal_convertor_t* source, std::uint8_t order,
                                   std::size_t header_size, std::size_t* size,
                                   std::uint32_t flags) noexcept {
    std::byte* const in_place = *size == 0 ? nullptr : contiguous_data(*source);
    auto* const made = static_cast<send_descriptor*>(
        allocate(module, endpoint, order, header_size + (in_place != nullptr ? 0 : *size), flags));
    if (made == nullptr || *size == 0) return made;
    if (in_place != nullptr) {
        made->segments[1] = {{.pval = in_place}, *size};
        made->des_segment_count = 2;
    } else {
        *size = pack(*source, std::span{made->buffer}.subspan(header_size, *size));
        made->segments[0].seg_len = header_size + *size;
    }
    return made;
}

void finish(send_descriptor& sent, bool call_back) noexcept {
    // After the callback, a descriptor that Open MPI owns may already be in use again.
    const bool ours = (sent.des_flags & MCA_BTL_DES_FLAGS_BTL_OWNERSHIP) != 0;
    if (call_back && sent.des_cbfunc != nullptr) {
        sent.des_cbfunc(sent.owner, sent.endpoint, &sent, OPAL_SUCCESS);
    }
    if (ours) sent.owner->descriptors.give_back(sent);
}

/// Returns 1 if the message has gone, and 0 if the callback will say so.
int send(mca_btl_base_module_t* module, mca_btl_base_endpoint_t* endpoint,
         mca_btl_base_descriptor_t* descriptor, mca_btl_base_tag_t tag) noexcept {
    btl& self = btl::of(module);
    auto& message = static_cast<send_descriptor&>(*descriptor);
    message.endpoint = endpoint;
    return self.guarded<int>(OPAL_ERR_UNREACH, [&] {
        moor::endpoint& to = btl::peer_of(*endpoint);
        const byte_view head = view_of(message.segments[0]);
        const byte_view body = view_of(message.segments[1]);
        if (!self.link().try_send(to, tag, head, body) &&
            !self.link().send(to, tag, head, body, message)) {
            return 0;
        }
        finish(message, (message.des_flags & MCA_BTL_DES_SEND_ALWAYS_CALLBACK) != 0);
        return 1;
    });
}

[[gnu::noinline]] bool try_send_packed(messenger& link, endpoint& to, message_tag tag,
                                       byte_view head, opal_convertor_t& source,
                                       std::size_t size) noexcept {
    return link.try_send(to, tag, head.size() + size, [&](std::span<std::byte> room) {
        std::ranges::copy(head, room.begin());
        pack(source, room.subspan(head.size()));
    });
}

int send_at_once(mca_btl_base_module_t* module, mca_btl_base_endpoint_t* endpoint,
                 opal_convertor_t* source, void* header, std::size_t header_size,
                 std::size_t payload_size, std::uint8_t order, std::uint32_t flags,
                 mca_btl_base_tag_t tag, mca_btl_base_descriptor_t** fallback) noexcept {
    const byte_view head{static_cast<const std::byte*>(header), header_size};
    const std::byte* const payload = payload_size == 0 ? head.data() : contiguous_data(*source);
    if (endpoint->peer != nullptr) [[likely]] {
        messenger& link = btl::of(module).link();
        if (payload != nullptr
                ? link.try_send(*endpoint->peer, tag, head, {payload, payload_size})
                : try_send_packed(link, *endpoint->peer, tag, head, *source, payload_size)) {
            return OPAL_SUCCESS;
        }
    }
    // With a descriptor the message queues here, in order, rather than in ob1's pending list.
    if (fallback != nullptr)
        *fallback = allocate(module, endpoint, order, header_size + payload_size, flags);
    return OPAL_ERR_OUT_OF_RESOURCE;
}

} // namespace

void send_descriptor::complete(status outcome) noexcept {
    if (outcome != status::success) return owner->operation_failed(*endpoint, outcome);
    finish(*this, true);
}

void send_descriptor::shed() noexcept {
    if (buffer.size() > 1_KiB) buffer = bytes{};
}

void offer_sends(mca_btl_base_module_t& module) noexcept {
    // Without SEND_INPLACE ob1 saves some 20 ns, but copies every message that has to wait.
    module.btl_flags |= MCA_BTL_FLAGS_SEND | MCA_BTL_FLAGS_SEND_INPLACE;
    module.btl_eager_limit = eager_limit;
    module.btl_rndv_eager_limit = eager_limit;
    module.btl_max_send_size = eager_limit;
    module.btl_alloc = allocate;
    module.btl_free = release;
    module.btl_prepare_src = prepare;
    module.btl_send = send;
    module.btl_sendi = send_at_once;
}

} // namespace moor::ompi
