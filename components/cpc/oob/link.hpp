// The handshake, over TCP:
//
//     listener: its identity    caller: call    listener: reply    caller: one byte
//
// The connection then stays open and silent, so that each side learns if the other dies.
#pragma once

#include <list>
#include <optional>
#include <string>
#include <vector>

#include "components/cpc/oob/records.hpp"
#include "components/cpc/oob/stream.hpp"

namespace moor::oob {

class link final : public cpc_link {
public:
    /// The listener's end, once the call has been read.
    link(const cpc_resources& site, std::unique_ptr<stream> caller, const call_record& call);
    /// The caller's end.
    link(const cpc_resources& site, listener_address listener, const port_address& remote,
         const connection_request& request, ibv_qp& queue_pair, link_events& events);

    [[nodiscard]] port_address remote() const noexcept override { return remote_; }
    void accept(ibv_qp& queue_pair, const connection_terms& ours, link_events& events) override;
    void refuse(refusal why) noexcept override;
    void confirm() override;

private:
    struct candidate {
        ip_address host;
        std::unique_ptr<stream> connection;
    };

    template <class Step>
    strand::handler guarded(Step step);

    void try_next_host();
    void read_identity(std::list<candidate>::iterator tried);
    void note_failure(const ip_address& host, const error& failure);
    void read_reply();
    void read_confirmation();

    const cpc_resources& site_;
    std::unique_ptr<stream> stream_;
    ibv_qp* queue_pair_ = nullptr;
    link_events* events_ = nullptr;
    port_address remote_;
    call_record call_;

    // Of the caller, until it has found the listener.
    listener_address listener_;
    std::size_t next_host_ = 0;
    std::list<candidate> candidates_;
    subscription impatience_;
    std::string failures_;
    bool is_absent_ = false; ///< The likeliest address has answered, and not with that listener.
};

} // namespace moor::oob
