#include <utility>

#include <moor/rte_host.hpp>

namespace moor {
namespace {

class host_rte final : public rte {
public:
    static constexpr int priority = 50;
    static constexpr std::string_view summary = "Ranks and addresses from the embedding program";
    using resources = host_rte_resources;

    host_rte(context& /*unused*/, const params& /*unused*/, resources host)
        : host_{std::move(host)} {
        if (!host_.publish || !host_.lookup) {
            throw error{status::bad_parameter, "the program gave no publish or no lookup function"};
        }
    }

    [[nodiscard]] job_shape shape() const override { return host_.job; }
    void publish(byte_view address) override { host_.publish(address); }
    bytes lookup(process_name peer) override { return host_.lookup(peer); }

private:
    resources host_;
};

} // namespace
} // namespace moor

MOOR_COMPONENT(rte, host, moor::host_rte);
