// Carries messages between the ranks of one node, over Unix sockets.
//
// Each rank has a door, a datagram socket at which peers knock with its token. A sender's first
// knock hands over one end of a socket pair, which then carries its messages; later knocks wake the
// rank, or say goodbye. <moor/transport.hpp> has the contract.
#include <map>
#include <optional>
#include <random>

#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <moor/file_descriptor.hpp>
#include <moor/transport.hpp>

namespace {

using moor::file_descriptor;

constexpr int socket_flags = SOCK_NONBLOCK | SOCK_CLOEXEC;
constexpr std::size_t longest_message = 32 << 10;

struct packet {
    static constexpr std::size_t header = sizeof(moor::message_label);

    moor::message_label label;
    std::array<std::byte, longest_message> data;
};

/// How to reach a rank.
struct door_sign {
    std::uint64_t door = 0;
    moor::token admission;
};

struct knock {
    enum class reason : std::uint64_t { open, wake, goodbye };

    reason why{};
    moor::token admission;
    moor::process_name from;
    door_sign way_back; // A rank may answer a peer that it has never looked up.
};

/// A knock, with room for one descriptor.
struct envelope {
    knock content;
    iovec part{&content, sizeof content};
    alignas(cmsghdr) std::array<std::byte, CMSG_LEN(sizeof(int))> control{};
    msghdr message{nullptr, 0, &part, 1, control.data(), control.size(), 0};
};

std::uint64_t random_name() {
    std::random_device entropy;
    return std::uniform_int_distribution<std::uint64_t>{}(entropy);
}

/// Binds or connects a new socket to a door. Its name is abstract, and so leaves no file behind.
file_descriptor open_door(std::uint64_t name, decltype(::connect) attach) {
    sockaddr_un address{AF_UNIX, {}};
    std::to_string(name).copy(&address.sun_path[1], sizeof address.sun_path - 1);
    file_descriptor made{
        moor::check_errno(::socket(AF_UNIX, SOCK_DGRAM | socket_flags, 0), "socket")};
    moor::check_errno(attach(made.get(), reinterpret_cast<sockaddr*>(&address), sizeof address),
                      "no such socket on this node");
    return made;
}

struct carrier_resources {
    static constexpr moor::resource_id id{"transport_THE_NAME_resources", 1};
    using general = moor::transport_resources; // What callers offer who do not know this type.
    static carrier_resources from(const general& offered) { return {offered}; }

    moor::transport_resources rank;
};

/// What all of a rank's channels share.
struct station {
    moor::transport_resources rank;
    std::size_t message_size;
    std::uint64_t door = random_name();
    packet outgoing{};
};

class line final : public moor::channel {
public:
    line(moor::process_name peer, station& home) : channel{peer}, home_{home} {}

    void direct_to(const door_sign& sign) {
        if (door_ || end_ != nullptr) return;
        door_ = open_door(sign.door, ::connect);
        admission_ = sign.admission;
    }

    std::span<std::byte> reserve(std::size_t wanted) noexcept override {
        if (end_ != nullptr || (!out_ && !open())) return {};
        pollfd state{out_.get(), POLLOUT, 0};
        if (::poll(&state, 1, 0) != 1 || state.revents != POLLOUT) return {};
        return std::span{home_.outgoing.data}.first(std::min(wanted, home_.message_size));
    }

    void commit(moor::message_label label, std::size_t length) noexcept override {
        home_.outgoing.label = label;
        if (::send(out_.get(), &home_.outgoing, packet::header + length, MSG_NOSIGNAL) < 0) {
            end("a message could not be sent");
        }
    }

    void wake() noexcept override { knock_for(knock::reason::wake); }
    void hold_back(bool held) noexcept override { is_held_ = held; }

    void break_off() noexcept override {
        end("the connection was given up");
        in_ = {};
    }

    /// Returns whether the peer has been told, or need not be.
    bool say_goodbye() noexcept {
        if (!has_said_goodbye_)
            has_said_goodbye_ = !(in_ || out_) || knock_for(knock::reason::goodbye);
        return has_said_goodbye_ || end_ != nullptr;
    }

    void hear(const knock& heard, file_descriptor attached) {
        if (heard.why == knock::reason::open && !is_reported_) in_ = std::move(attached);
        if (heard.why == knock::reason::wake) is_held_ = false;
        if (heard.why == knock::reason::goodbye) has_heard_goodbye_ = true;
        try {
            direct_to(heard.way_back);
        } catch (const moor::error&) {
            end("its process is gone");
        }
    }

    bool receive(packet& buffer, moor::arrival& next) noexcept {
        if (!in_ || (is_held_ && end_ == nullptr)) return false;
        const ssize_t length = ::recv(in_.get(), &buffer, sizeof buffer, 0);
        if (length < static_cast<ssize_t>(packet::header)) {
            if (length >= 0 || errno != EAGAIN) end("its process ended, or closed the connection");
            return false;
        }
        next = {this, buffer.label, {buffer.data.data(), length - packet::header}};
        return true;
    }

    [[nodiscard]] bool has_news_of_loss() const noexcept {
        return end_ != nullptr && !is_reported_;
    }

    void report_loss() noexcept {
        is_reported_ = true;
        in_ = {};
        door_ = {};
        home_.rank.events.lost(*this, has_heard_goodbye_ ? "" : end_);
    }

private:
    bool open() noexcept {
        try {
            std::array<int, 2> ends{};
            moor::check_errno(::socketpair(AF_UNIX, SOCK_SEQPACKET | socket_flags, 0, ends.data()),
                              "socketpair");
            file_descriptor ours{ends[0]};
            const file_descriptor theirs{ends[1]};
            if (!knock_for(knock::reason::open, theirs.get())) return false;
            out_ = std::move(ours);
            // The peer never writes to this, so it becomes readable only by closing.
            hang_up_ = home_.rank.serial.watch(out_.get(), moor::readiness::readable, [this] {
                end("its process ended, or closed the connection");
            });
        } catch (const std::exception&) {
            end("no socket can be opened; see ulimit -n");
        }
        return end_ == nullptr;
    }

    /// Returns false if the peer is gone, or has too many knocks to read just now.
    bool knock_for(knock::reason why, int attached = -1) noexcept {
        envelope sent{{why, admission_, home_.rank.job.self, {home_.door, home_.rank.admission}}};
        cmsghdr* const extra = CMSG_FIRSTHDR(&sent.message);
        extra->cmsg_len = sent.control.size();
        extra->cmsg_level = SOL_SOCKET;
        extra->cmsg_type = SCM_RIGHTS;
        std::memcpy(CMSG_DATA(extra), &attached, sizeof attached);
        if (attached < 0) sent.message.msg_controllen = 0;
        if (::sendmsg(door_.get(), &sent.message, MSG_NOSIGNAL) >= 0) return true;
        if (errno != EAGAIN) end("its process is gone");
        return false;
    }

    void end(const char* reason) noexcept {
        if (end_ == nullptr) end_ = reason;
        hang_up_ = {};
        out_ = {};
    }

    station& home_;
    moor::token admission_;
    file_descriptor door_;
    file_descriptor in_;
    file_descriptor out_;
    moor::subscription hang_up_;
    const char* end_ = nullptr;
    bool is_held_ = false;
    bool has_said_goodbye_ = false;
    bool has_heard_goodbye_ = false;
    bool is_reported_ = false;
};

class carrier final : public moor::transport {
public:
    static constexpr int priority = 5;
    static constexpr std::string_view summary = "Unix sockets between the ranks of one node";
    using resources = carrier_resources;

    struct params {
        moor::byte_size message_size{longest_message};
        void bind(moor::binder& bind) {
            bind("message_size", message_size, "Longer messages are sent in pieces",
                 {.min = moor::channel::min_fragment, .max = longest_message});
        }
    };

    carrier(moor::context& /*owner*/, const params& given, const resources& offered)
        : home_{offered.rank, given.message_size.bytes} {
        knocking_ = home_.rank.serial.watch(door_.get(), moor::readiness::readable,
                                            [this] { answer_door(); });
    }

    [[nodiscard]] moor::bytes address() const override {
        return moor::byte_writer{}.put(home_.door).written();
    }

    moor::channel& reach(const moor::peer_address& peer) override {
        line& way = line_to(peer.name);
        way.direct_to({moor::byte_reader{peer.address}.take<std::uint64_t>(), peer.admission});
        return way;
    }

    bool poll(moor::arrival& next) noexcept override {
        for (std::size_t left = lines_.size(); left != 0; --left) {
            if (turn_ == lines_.end()) turn_ = lines_.begin();
            line& way = turn_++->second;
            const bool has_ended = way.has_news_of_loss();
            if (has_ended) answer_door(); // The peer's last words may be waiting there.
            if (way.receive(incoming_, next)) return true;
            if (has_ended) way.report_loss();
        }
        return false;
    }

    void release() noexcept override {}

    /// What was committed stays readable after this process has gone.
    bool close() noexcept override {
        answer_door();
        bool is_done = true;
        for (auto& [name, way] : lines_) is_done &= way.say_goodbye();
        return is_done;
    }

private:
    line& line_to(moor::process_name peer) {
        return lines_.try_emplace(peer, peer, home_).first->second;
    }

    void answer_door() {
        for (;;) {
            envelope got{};
            const ssize_t length = ::recvmsg(door_.get(), &got.message, MSG_CMSG_CLOEXEC);
            if (length < 0) return;
            int number = -1;
            if (const cmsghdr* const extra = CMSG_FIRSTHDR(&got.message)) {
                std::memcpy(&number, CMSG_DATA(extra), sizeof number);
            }
            file_descriptor attached{number};
            // Dropping the descriptor tells a stranger that it is not welcome.
            if (length != sizeof(knock) || !home_.rank.admission.matches(got.content.admission)) {
                continue;
            }
            line_to(got.content.from).hear(got.content, std::move(attached));
            home_.rank.events.needs_polling();
        }
    }

    station home_;
    file_descriptor door_ = open_door(home_.door, ::bind);
    moor::subscription knocking_;
    std::map<moor::process_name, line> lines_;
    std::map<moor::process_name, line>::iterator turn_ = lines_.end();
    packet incoming_{};
};

} // namespace

MOOR_COMPONENT(transport, THE_NAME, carrier);
