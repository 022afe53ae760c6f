// librdmacm as it is commonly used: by IP address, with routes from the kernel.
#include <algorithm>
#include <utility>

#include <moor/cm_manager.hpp>

namespace moor {
namespace {

class rdmacm_manager final : public cm_manager {
public:
    static constexpr int priority = 30;
    static constexpr std::string_view summary = "The RDMA CM, by IP address; works on iWARP";

    rdmacm_manager(context& /*unused*/, const params& /*unused*/, const resources& offered)
        : cm_manager{offered, RDMA_PS_TCP} {
        if (std::ranges::none_of(candidates(),
                                 [this](const ip_address& each) { return listen(each, 0); })) {
            throw error{status::not_available, "the port has no IP address"};
        }
    }

private:
    /// Only the kernel knows which addresses belong to an iWARP port, or to IPoIB on this one.
    [[nodiscard]] std::vector<ip_address> candidates() const {
        if (port().address.kind == port_kind::roce) return {port().address.gid};
        std::vector<ip_address> found = local_addresses();
        std::erase_if(
            found, [](const ip_address& each) { return is_loopback(each) || is_link_local(each); });
        return found;
    }

    /// On InfiniBand the kernel would ask the subnet administrator each time.
    path_search find_path(const path_destination& destination, std::uint16_t pkey,
                          path_handler on_done) override {
        return paths().await_turn(destination, pkey, std::move(on_done));
    }

    void kernel_found(const rdma_route& route) override {
        if (route.num_paths > 0) paths().remember(path_record::from(*route.path_rec));
    }
};

} // namespace
} // namespace moor

MOOR_COMPONENT(cpc, rdmacm, moor::rdmacm_manager);
