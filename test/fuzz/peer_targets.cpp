#include <cstring>
#include <map>
#include <thread>

#include <moor/messenger.hpp>
#include <moor/routes.hpp>
#include <moor/rte_host.hpp>
#include <moor/topology.hpp>

#include "components/cpc/oob/records.hpp"
#include "components/transport/shm/ring.hpp"
#include "components/transport/verbs/wire.hpp"
#include "framework/transfer/wire.hpp"
#include "framework/verbs/cm_records.hpp"
#include "test/fuzz/targets.hpp"
#include "test/support/folders.hpp"

namespace moor::test {
namespace {

using namespace std::chrono_literals;
using samples = std::vector<std::string>;

/// A messenger on shared memory. All share a context, which is slow to open.
struct light_rank final : recipient, completion {
    static constexpr message_tag last_tag = 77;

    light_rank(std::uint32_t number, const bytes& peers_card)
        : link{shared_context(), *this,
               host_rte_resources{{{0, number}, 2, 2},
                                  [this](byte_view own) { card.assign(own.begin(), own.end()); },
                                  [&peers_card](process_name /*peer*/) { return peers_card; }}} {}

    static context& shared_context() {
        static const temporary_folder node;
        static context owner{{.settings = {{"transport", "shm"},
                                           {"rte", "host"},
                                           {"transport_base_close_timeout", "0"},
                                           {"node_directory", node.path()}}}};
        return owner;
    }

    void receive(endpoint& /*from*/, message_tag tag, byte_view message) noexcept override {
        if (tag == last_tag) has_heard_all = true;
        received.assign(message.begin(), message.end());
    }
    void lost(endpoint& /*peer*/, const std::string& /*why*/) noexcept override {
        has_heard_all = true;
    }
    void complete(status /*outcome*/) noexcept override { is_complete = true; }

    bytes card;
    bytes received;
    bool has_heard_all = false;
    bool is_complete = false;
    messenger link;
};

void feed_address_card(const std::string& input) {
    const bytes card{as_input(input).begin(), as_input(input).end()};
    light_rank{0, card}.link.reach({0, 1}); // This calls nobody.
}

samples address_cards() {
    const bytes none;
    return {as_sample(light_rank{1, none}.card)};
}

std::vector<port_card> two_ports() {
    const std::vector<listener_card> listeners{{"ibcm", bytes(18)}, {"oob", bytes(34)}};
    return {{{.lid = 7, .mtu = 5, .adapter = {'a'}}, listeners},
            {{.gid = {0xfe, 0x80}, .kind = port_kind::roce}, listeners}};
}

void feed_port_cards(const std::string& input) {
    struct : cpc {
        [[nodiscard]] bytes address() const override { return {}; }
        std::unique_ptr<cpc_link> connect(const port_address& /*remote*/, byte_view /*listener*/,
                                          const connection_request& /*request*/,
                                          ibv_qp& /*queue_pair*/,
                                          link_events& /*events*/) override {
            return nullptr;
        }
    } manager;
    std::vector<port_card> ours = two_ports();
    for (port_card& card : ours) {
        for (listener_card& each : card.listeners) each.own = &manager;
    }
    const std::vector<port_card> theirs = read_cards(as_input(input));
    demand(as_sample(write_cards(theirs)) == input, "cards are written as they were read");
    for (const bool we_are_lower : {true, false}) {
        for (const route& way : plan_routes(ours, theirs, we_are_lower, 30s)) {
            demand(!way.remote.name().empty(), "each port has a name");
        }
    }
}

samples port_cards() {
    return {as_sample(write_cards(two_ports()))};
}

/// In a message, a word of this plus N stands for the address of the receiver's Nth byte.
constexpr std::uint64_t in_memory = 0xadd0ULL << 48U;
constexpr std::size_t part_bytes = 1024;

/// Sends each message, which is a label and a block, past the transfer protocol.
void send_raw(messenger& link, endpoint& to, byte_view messages, const bytes& memory) {
    struct channel_of : endpoint {
        static channel& get(endpoint& peer) { return *(peer.*&channel_of::clear_way_); }
    };
    std::vector<std::pair<message_label, bytes>> parsed;
    for (byte_reader in{messages.first(std::min(messages.size(), 2_KiB))}; !in.rest().empty();) {
        auto& [label, data] = parsed.emplace_back(in.take<message_label>(), bytes{});
        std::ranges::copy(in.take_block(), std::back_inserter(data));
        for (std::size_t at = 0; at + 8 <= data.size(); at += 8) {
            auto word = byte_reader{byte_view{data}.subspan(at)}.take<std::uint64_t>();
            if (word >> 48U != in_memory >> 48U) continue;
            word += reinterpret_cast<std::uintptr_t>(memory.data()) - in_memory;
            std::memcpy(&data[at], &word, sizeof word);
        }
    }
    // Only try_send() lets a test hold the lock; its own reservation then lapses.
    demand(link.try_send(to, light_rank::last_tag, 0,
                         [&](std::span<std::byte> /*none*/) {
                             channel& way = channel_of::get(to);
                             for (const auto& [label, data] : parsed) {
                                 std::ranges::copy(data, way.reserve(data.size()).begin());
                                 way.commit(label, data.size());
                             }
                             way.reserve(0);
                         }),
           "the ring has room");
}

/// The receiver's memory has five parts: it lets the peer write the second and read the fourth.
void feed_transfer_messages(const std::string& input) {
    bytes memory(5 * part_bytes);
    const auto part = [&](std::size_t number) {
        return std::span{memory}.subspan(number * part_bytes, part_bytes);
    };
    bytes fetched(100);
    std::array<bytes, 2> cards;
    light_rank sender{0, cards[1]};
    light_rank receiver{1, cards[0]};
    cards = {sender.card, receiver.card};
    endpoint& to = sender.link.reach({0, 1});
    demand(sender.link.send(to, 0, {}, {}, sender), "the first message goes at once");

    const auto writable = receiver.link.expose(part(1), access_rights::all);
    const auto readable = receiver.link.expose(part(3), access_rights::remote_read);
    receiver.link.get(receiver.link.reach({0, 0}), {}, fetched, receiver);
    send_raw(sender.link, to, as_input(input), memory);
    for (const auto deadline = std::chrono::steady_clock::now() + 1min; !receiver.has_heard_all;) {
        demand(std::chrono::steady_clock::now() < deadline, "the receiver gets to the end");
        if (receiver.link.progress() == 0) std::this_thread::yield();
    }
    std::ranges::fill(part(1), std::byte{});
    demand(memory == bytes(memory.size()), "only what is exposed for writing is written");
}

samples transfer_messages() {
    constexpr std::uint64_t first_id = 1ULL << 32U;
    const wire::place writable{first_id, in_memory + part_bytes};
    const wire::place readable{first_id + 1, in_memory + 3 * part_bytes};
    const auto message = [](wire::kind type, const auto&... parts) {
        byte_writer body;
        (body.put(parts), ...);
        return as_sample(byte_writer{}.put(wire::label(type)).put_block(body.written()).written());
    };
    const std::array<std::uint64_t, 4> payload{1, 2, 3, 4};
    return {message(wire::kind::fragment, payload) + message(wire::kind::message, payload),
            message(wire::kind::request, wire::request{5, readable, {}, part_bytes, 1}) +
                message(wire::kind::request, wire::request{6, writable, {}, 64, 0}),
            message(wire::kind::data, wire::data{writable, 7, 1, 0}, payload),
            message(wire::kind::update, wire::update{8, writable, {.operand = 1}}),
            message(wire::kind::reply, wire::reply{first_id, 0, status::success, 0, 0})};
}

constexpr std::size_t ring_bytes = 4_KiB;

void feed_ring(const std::string& input) {
    bytes memory{as_input(input).begin(), as_input(input).end()};
    memory.resize(ring_bytes);
    const bytes chunks(1_KiB);
    shm::ring_reader reader{memory, chunks};
    message_label label = 0;
    for (byte_view message; reader.peek(label, message) == shm::ring_reader::result::message;) {
        const auto lies_in = [&](byte_view whole) {
            return message.data() >= whole.data() &&
                   message.data() + message.size() <= whole.data() + whole.size();
        };
        demand(lies_in(memory) || lies_in(chunks), "a message lies in the segment");
        reader.pop();
    }
}

samples rings() {
    const mapping shared{ring_bytes};
    const std::span<std::byte> memory = shared.pages().first(ring_bytes);
    shm::ring_writer writer{memory};
    for (const std::size_t length : {0U, 8U, 100U}) {
        writer.reserve(length);
        writer.commit(1, length);
    }
    writer.reserve(sizeof(shm::chunk_reference));
    writer.commit(2, shm::chunk_reference{24, 1000});
    return {as_sample(memory.first(512))};
}

void feed_oob_listener(const std::string& input) {
    demand(as_sample(oob::listener_address::decode(as_input(input)).encode()) == input,
           "a listener is written as it was read");
}

samples oob_listeners() {
    return {as_sample(oob::listener_address{{}, 7471, {{0xfe}, {0x20}}}.encode())};
}

void feed_cm_record(const std::string& input) {
    const bool is_request = read_cm_record<cm_request>(as_input(input)).has_value();
    const bool is_answer = read_cm_record<cm_answer>(as_input(input)).has_value();
    const bool is_refusal = read_cm_record<cm_refusal>(as_input(input)).has_value();
    demand(is_request <= is_answer && is_answer <= is_refusal, "only their lengths differ");
}

samples cm_records() {
    return {as_sample(bytes_of(cm_request{})), as_sample(bytes_of(cm_refusal{}))};
}

void feed_verbs_message(const std::string& input) {
    const std::optional<verbs::message_header> header = verbs::read_header(as_input(input));
    if (!header || (header->flags & verbs::message_header::last) == 0) return;
    demand((header->flags & verbs::message_header::data) == 0, "a notice carries no data");
    const byte_view body = as_input(input).subspan(sizeof *header);
    const auto back = verbs::return_address::decode(body);
    demand(std::ranges::equal(back.encode(), body), "an address is written as it was read");
    feed_port_cards(as_sample(back.port));
}

samples verbs_messages() {
    const bytes cards = write_cards(two_ports());
    return {as_sample(bytes_of(verbs::message_header{verbs::message_header::last})) +
            as_sample(verbs::return_address{{}, 5, cards}.encode())};
}

} // namespace

std::vector<fuzz_target> peer_targets() {
    return {{"address_card", feed_address_card, address_cards, 500},
            {"port_cards", feed_port_cards, port_cards, 3000},
            {"oob_listener", feed_oob_listener, oob_listeners, 1000},
            {"cm_record", feed_cm_record, cm_records, 1000},
            {"verbs_message", feed_verbs_message, verbs_messages, 1000},
            {"transfer_messages", feed_transfer_messages, transfer_messages, 400},
            {"ring", feed_ring, rings, 5000}};
}

} // namespace moor::test
