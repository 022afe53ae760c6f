// librdmacm as it is commonly used: by IP address, with routes from the kernel.
#include <moor/cm_manager.hpp>

namespace moor {
namespace {

class rdmacm_manager final : public cm_manager {
public:
    static constexpr int priority = 30;
    static constexpr std::string_view summary = "The RDMA CM, by IP address; works on iWARP";

    rdmacm_manager(context& /*unused*/, const params& /*unused*/, const resources& offered)
        : cm_manager{offered, RDMA_PS_TCP} {
        listen_by_ip(0);
    }
};

} // namespace
} // namespace moor

MOOR_COMPONENT(cpc, rdmacm, moor::rdmacm_manager);
