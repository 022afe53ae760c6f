#include "test/mpool/rdma_cgroup.hpp"

#include <fstream>

#include <fmt/format.h>
#include <infiniband/verbs.h>

namespace moor::test {
namespace {

void write_to(const std::filesystem::path& file, const std::string& text) {
    if (!(std::ofstream{file} << text << std::flush)) throw_errno("cannot write " + file.string());
}

ibv_device& first_device() {
    static ibv_device** const devices = ::ibv_get_device_list(nullptr);
    if (devices == nullptr || devices[0] == nullptr) throw std::runtime_error{"no RDMA device"};
    return *devices[0];
}

/// Its process is killed in the end, which closes the device.
class verbs_registrar final : public registrar {
public:
    verbs_registrar() {
        ibv_context* device = ::ibv_open_device(&first_device());
        domain_ = device != nullptr ? ::ibv_alloc_pd(device) : nullptr;
        if (domain_ == nullptr) throw_errno("cannot open the device");
    }

    int pin(std::span<const std::byte> pages, access_rights /*rights*/,
            std::unique_ptr<pinned>& result) noexcept override {
        ibv_mr* made = ibv_reg_mr(domain_, const_cast<std::byte*>(pages.data()), pages.size(),
                                  IBV_ACCESS_LOCAL_WRITE);
        if (made == nullptr) return errno;
        result = std::make_unique<registration>(made);
        return 0;
    }

private:
    struct registration : pinned {
        explicit registration(ibv_mr* made) : handle{made} {}
        ~registration() override { ::ibv_dereg_mr(handle); }

        ibv_mr* handle;
    };

    ibv_pd* domain_ = nullptr;
};

class rdma_cgroup final : public shared_limit {
public:
    explicit rdma_cgroup(std::size_t objects) {
        write_to(folder_.parent_path() / "cgroup.subtree_control", "+rdma");
        std::filesystem::create_directory(folder_);
        write_to(folder_ / "rdma.max",
                 fmt::format("{} hca_object={}", first_device().name, objects));
    }
    ~rdma_cgroup() override { ::rmdir(folder_.c_str()); }

    std::unique_ptr<registrar> enter(settings& /*chosen*/) const override {
        write_to(folder_ / "cgroup.procs", "0");
        return std::make_unique<verbs_registrar>();
    }

private:
    std::filesystem::path folder_ = fmt::format("/sys/fs/cgroup/moor-test-{}", ::getpid());
};

} // namespace

std::unique_ptr<shared_limit> make_rdma_cgroup(std::size_t buffers, std::size_t processes) {
    return std::make_unique<rdma_cgroup>(buffers + processes); // Each has a protection domain.
}

} // namespace moor::test
