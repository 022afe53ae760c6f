#include <utility>

#include <moor/service.hpp>

#include "framework/service/service_thread.hpp"

namespace moor {

subscription::subscription(std::shared_ptr<service_task> task) noexcept : task_{std::move(task)} {}

subscription& subscription::operator=(subscription other) noexcept {
    task_.swap(other.task_);
    return *this;
}

subscription::~subscription() {
    if (task_) task_->service.remove(*task_);
}

subscription::operator bool() const noexcept {
    return task_ && task_->active;
}

strand::strand(service_thread& service)
    : service_{service}, mutex_{std::make_shared<biased_mutex>()} {}

subscription strand::watch(int descriptor, readiness wanted, handler on_ready) {
    auto task = std::make_shared<service_task>(
        service_task{service_, mutex_, std::move(on_ready), descriptor, {}, wanted});
    service_.add(task);
    return subscription{std::move(task)};
}

subscription strand::after(std::chrono::nanoseconds delay, handler on_time) {
    auto task = std::make_shared<service_task>(
        service_task{service_, mutex_, std::move(on_time), -1, service_task::clock::now() + delay});
    service_.add(task);
    return subscription{std::move(task)};
}

} // namespace moor
