#include <cstring>
#include <fstream>

#include <boost/algorithm/hex.hpp>
#include <boost/algorithm/string/replace.hpp>

#include <moor/census.hpp>
#include <moor/handover.hpp>
#include <moor/mpool.hpp>
#include <moor/param_file.hpp>
#include <moor/path_cache.hpp>
#include <moor/receive_queues.hpp>
#include <moor/topology.hpp>

#include "test/fuzz/targets.hpp"
#include "test/path/node.hpp"

namespace moor::test {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;
using samples = std::vector<std::string>;

std::string contents_of(const fs::path& file) {
    std::ifstream in{file};
    return {std::istreambuf_iterator{in}, {}};
}

void feed_param_file(const std::string& text) {
    const auto read = [](const std::string& saved, std::string_view prefix) {
        std::string all;
        for (const setting& each : parse_param_file(saved, "f", source_kind::user_file, prefix)) {
            all += each.name + '=' + each.value + " at " + each.source.place + '\n';
        }
        return all;
    };
    read(text, "btl_moor_");
    const std::string found = read(text, "");
    if (text.find('\r') != std::string::npos) return;
    demand(read("\uFEFF" + boost::replace_all_copy(text, "\n", "\r\n"), "") == found,
           "a file from Windows means the same");
}

samples param_files() {
    return {"# A comment\nmemory_budget = 1.5 GiB // why\n\ncpc = \"^oob, ibcm\"\n/* a\nb */ x=\n",
            "--mca btl_moor_stats 1 -mca btl_moor_cpc 'oob'\n; note\nbtl_moor_x = \u201Ca\u201D\n"};
}

void feed_value(const std::string& text) {
    const auto accepts = [&](auto& field) {
        try {
            parse_option("p", text, &field, {.min = 1, .max = 1'000'000'000});
            return true;
        } catch (const error& refusal) {
            demand(refusal.code() == status::bad_parameter, "a bad value is the user's mistake");
            return false;
        }
    };
    const auto in_range = [](auto number) { return number >= 1 && number <= 1'000'000'000; };
    int count = 0;
    byte_size size;
    std::chrono::milliseconds time{};
    demand(!accepts(count) || in_range(count), "a number is in range");
    demand(!accepts(size) || in_range(size.bytes), "a size is in range");
    demand(!accepts(time) || in_range(time.count()), "a time is in range");
    std::tuple<bool, size_limit, std::string, name_list, verbosity> others;
    std::apply([&](auto&... each) { (accepts(each), ...); }, others);
}

samples values() {
    return {"1.5 MiB", "0x10k",   "-7",      "2min", "'unlimited'",
            "^a, b",   "~/a:~/b", "Enabled", "warn", "18446744073709551615"};
}

constexpr const char* record_variable = "OMPI_MCA_moor_handover";

void feed_handover(const std::string& record) {
    ::setenv(record_variable, boost::algorithm::hex(record).c_str(), 1);
    const std::unique_ptr<const char, int (*)(const char*)> while_set{record_variable, ::unsetenv};
    static_cast<void>(handover::receive().variables());
}

samples handovers() {
    const handover sent{{{"stats", "1"}}, {{"~/f", {{"cpc", "oob"}}}}, {{"topic", "subject"}}};
    return {boost::algorithm::unhex(*sent.variables().at(record_variable))};
}

void feed_receive_queues(const std::string& text) {
    for (const receive_queue& queue : parse_receive_queues(text)) {
        demand(parse_receive_queues(to_string(queue)) == std::vector{queue},
               "a queue is shown as text that means the same");
    }
}

samples receive_queues() {
    return {"P,128,256,192,128:S,65536,256,192,128", "S,2k,64"};
}

void feed_plugin(const std::string& file) {
    // No section can have this version in its name, so nothing is ever run.
    static constexpr std::array frameworks{framework_id{"rte", std::string_view{"\0", 1}}};
    static constexpr blueprint plan{frameworks, declare_params<no_params>};
    static temporary_folder folder;
    folder.write("mca_rte_fuzzed.so", file);
    const runtime loader{plan,
                         {.settings = {{"component_path", folder.path()}},
                          .sink = [](const help_message& /*ignored*/) {},
                          .own_settings_only = true}};
    const catalog found = loader.list();
    demand(found.components.empty() && !found.skipped.empty(), "the file is skipped");
}

samples plugins() {
    return {contents_of(built("test/fuzz/.libs/specimen.so"))};
}

/// A node's file as its users left it, to which input is a list of harms.
class victim_file {
public:
    struct harm {
        std::uint32_t word;
        std::uint32_t kind;
        std::uint64_t flipped_bits;
    };

    explicit victim_file(const fs::path& folder)
        : path_{fs::directory_iterator{folder} -> path()}, sound_{contents_of(path_)} {
        for (std::size_t offset = 0; offset < sound_.size(); offset += 8) {
            if (sound_.find_first_not_of('\0', offset) < offset + 8) used_.push_back(offset);
            offset = std::max(offset + 8, sound_.find_first_not_of('\0', offset) / 8 * 8) - 8;
        }
    }

    void suffer(const std::string& harms) const {
        std::string damaged = sound_;
        std::size_t length = damaged.size();
        for (byte_reader in{as_input(harms)}; in.rest().size() >= sizeof(harm);) {
            const auto [word, kind, flipped_bits] = in.take<harm>();
            const std::size_t anywhere = word % (damaged.size() / 8) * 8;
            if (kind == 'c') length = anywhere;
            const std::size_t offset = kind % 2 == 0 ? anywhere : used_[word % used_.size()];
            for (std::size_t at = 0; at < 8; ++at) {
                damaged[offset + at] ^= static_cast<char>(flipped_bits >> (8 * at));
            }
        }
        fs::remove(path_);
        std::ofstream{path_} << std::string_view{damaged}.substr(0, length);
        fs::permissions(path_, fs::perms::owner_read | fs::perms::owner_write);
    }

    static samples harms() {
        byte_writer scattered;
        for (std::uint32_t word = 8; word < 200; word += 3) {
            scattered.put(harm{word, 0, 0x9e37'79b9'7f4a'7c15 >> (word % 64)});
        }
        return {as_sample(scattered.written()), as_sample(bytes_of(harm{3, 1, 1})),
                as_sample(bytes_of(harm{100, 'c', 0}))};
    }

private:
    fs::path path_;
    std::string sound_;
    std::vector<std::size_t> used_; ///< Where the words that are not zero lie.
};

/// Takes all of a node's budget, which nobody else has any of.
void pin_alone(const fs::path& folder) {
    struct : registrar {
        int pin(byte_view /*pages*/, access_rights /*rights*/,
                std::unique_ptr<pinned>& /*result*/) noexcept override {
            return 0;
        }
    } pins;
    const mapping memory{2 * page_size()};
    context owner{{.settings = {{"node_directory", folder},
                                {"node_memory_budget", std::to_string(page_size())},
                                {"memory_host_reports", "on"},
                                {"memory", "host"},
                                {"mpool", "grdma"}}}};
    const auto pool = owner.create_mpool(mpool_resources{pins});
    for (const auto page : {memory.pages().first(1), memory.pages().last(1)}) {
        demand(static_cast<bool>(lease{*pool, page, access_rights::all}), "the budget is free");
    }
    demand(take_census({folder}, 0ms).size() == 1, "only the living are listed");
}

void feed_ledger(const std::string& harms) {
    static const temporary_folder folder;
    static const victim_file ledger = (pin_alone(folder.path()), victim_file{folder.path()});
    ledger.suffer(harms);
    pin_alone(folder.path());
}

void feed_path_cache(const std::string& harms) {
    constexpr std::array<std::uint16_t, 3> lids{2, 7, 300};
    static node here;
    static const victim_file file = [&] {
        path_cache sound{here.owner, here.source};
        for (const std::uint16_t lid : lids) sound.store(here.path_to(lid));
        return victim_file{here.folder.path()};
    }();
    file.suffer(harms);
    path_cache cache{here.owner, here.source};
    for (const std::uint16_t lid : lids) {
        const path_record right = here.path_to(lid);
        demand(cache.find({.lid = lid}).value_or(right) == right, "no path is wrong");
        cache.store(right);
        demand(cache.find({.gid = right.dgid}) == right, "it still works");
    }
}

} // namespace

std::vector<fuzz_target> file_targets() {
    return {{"param_file", feed_param_file, param_files, 3000},
            {"value", feed_value, values, 2000},
            {"handover", feed_handover, handovers, 3000},
            {"receive_queues", feed_receive_queues, receive_queues, 3000},
            {"plugin", feed_plugin, plugins, 300},
            {"ledger", feed_ledger, victim_file::harms, 150},
            {"path_cache", feed_path_cache, victim_file::harms, 100}};
}

} // namespace moor::test
