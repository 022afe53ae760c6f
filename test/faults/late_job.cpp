// What late_host loads.
#include "test/messaging/local_job.hpp"

extern "C" [[gnu::visibility("default")]] int run_job(void (*while_open)()) {
    using namespace moor;
    test::local_job job{2};
    const bytes source = test::pattern(300_KiB, 1);
    bytes target(source.size());
    const auto exposed = job[1].link().expose(source, access_rights::remote_read);
    test::waiter done;
    job[0].link().get(job[0].to(1), test::place_in(exposed, source.data()), target, done);
    const status outcome = job.await(done);
    while_open();
    return outcome == status::success && target == source ? 0 : 1;
}
