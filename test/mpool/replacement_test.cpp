// Each way of putting other pages at an address, checked with real pins.
#include <array>
#include <cstring>

#include <fcntl.h>
#include <gmock/gmock.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/syscall.h>

#include <moor/file_descriptor.hpp>

#include "test/mpool/child.hpp"
#include "test/mpool/restrictions.hpp"
#include "test/mpool/rig.hpp"
#include "test/mpool/uring_registrar.hpp"

namespace moor::test {
namespace {

const std::size_t length = 4 * page;
constexpr int anonymous = MAP_PRIVATE | MAP_ANONYMOUS;
constexpr int writable = PROT_READ | PROT_WRITE;

/// Four pages between others. They are never unmapped, as each test has a process of its own.
struct buffer {
    std::byte* start;
    int file = -1;
};

std::byte* map(std::byte* at, std::size_t size, int flags = anonymous, int file = -1) {
    return static_cast<std::byte*>(
        ::mmap(at, size, writable, flags | (at != nullptr ? MAP_FIXED : 0), file, 0));
}

buffer private_pages() {
    return {map(nullptr, 3 * length) + length};
}
buffer shared_pages() {
    return {map(nullptr, length, MAP_SHARED | MAP_ANONYMOUS)};
}
template <int Sharing>
buffer file_pages() {
    const int file = ::memfd_create("buffer", 0);
    check_errno(::ftruncate(file, static_cast<off_t>(length)), "ftruncate");
    return {map(nullptr, length, Sharing, file), file};
}
buffer segment_pages() {
    const int segment = ::shmget(IPC_PRIVATE, length, S_IRWXU);
    auto* start = static_cast<std::byte*>(::shmat(segment, nullptr, 0));
    ::shmctl(segment, IPC_RMID, nullptr);
    return {start};
}

void truncate_and_regrow(buffer old) {
    check_errno(::ftruncate(old.file, 0), "ftruncate");
    check_errno(::ftruncate(old.file, static_cast<off_t>(length)), "ftruncate");
}

struct replacement {
    const char* name;
    void (*replace)(buffer);
    buffer (*make)() = private_pages;
};

const std::array replacements{
    replacement{"munmap", [](buffer old) { ::munmap(old.start, length), map(old.start, length); }},
    replacement{"munmap_of_one_page",
                [](buffer old) { ::munmap(old.start + page, page), map(old.start + page, page); }},
    replacement{"munmap_around",
                [](buffer old) { ::munmap(old.start - page, 2 * length), map(old.start, length); }},
    replacement{
        "raw_munmap",
        [](buffer old) { ::syscall(SYS_munmap, old.start, length), map(old.start, length); }},
    replacement{"mmap_over", [](buffer old) { map(old.start, length); }},
    replacement{"raw_mmap_over",
                [](buffer old) {
                    ::syscall(SYS_mmap, old.start, length, writable, anonymous | MAP_FIXED, -1, 0);
                }},
    replacement{"mremap_away",
                [](buffer old) {
                    ::mremap(old.start, length, length, MREMAP_MAYMOVE | MREMAP_FIXED,
                             map(nullptr, length));
                    map(old.start, length);
                }},
    replacement{"mremap_over",
                [](buffer old) {
                    ::mremap(map(nullptr, length), length, length, MREMAP_MAYMOVE | MREMAP_FIXED,
                             old.start);
                }},
    replacement{"mremap_smaller",
                [](buffer old) {
                    ::mremap(old.start, length, page, 0), map(old.start + page, length - page);
                }},
    replacement{"mremap_dontunmap",
                [](buffer old) {
                    ::syscall(SYS_mremap, old.start, length, length,
                              MREMAP_MAYMOVE | MREMAP_DONTUNMAP, nullptr);
                }},
    replacement{"madvise_dontneed",
                [](buffer old) { ::madvise(old.start, length, MADV_DONTNEED); }},
    replacement{"raw_madvise",
                [](buffer old) { ::syscall(SYS_madvise, old.start + page, page, MADV_DONTNEED); }},
    replacement{"madvise_dontneed_locked",
                [](buffer old) { ::madvise(old.start, length, MADV_DONTNEED_LOCKED); }},
    replacement{"madvise_free_and_pageout",
                [](buffer old) {
                    ::madvise(old.start, length, MADV_FREE),
                        ::madvise(old.start, length, MADV_PAGEOUT);
                }},
    replacement{"copy_on_write",
                [](buffer old) {
                    const pid_t child = ::fork();
                    if (child == 0) ::pause();
                    std::memset(old.start, 0, length);
                    ::kill(child, SIGKILL);
                }},
    replacement{"brk", [](buffer old) { ::brk(old.start), ::brk(old.start + length); },
                [] {
                    auto* end = static_cast<std::byte*>(::sbrk(0));
                    std::byte* start = end + (page - range_of({end, 0}).begin % page);
                    ::brk(start + length);
                    return buffer{start};
                }},
    replacement{"madvise_remove", [](buffer old) { ::madvise(old.start, length, MADV_REMOVE); },
                shared_pages},
    replacement{"madvise_remove_in_a_child",
                [](buffer old) { in_child([&] { ::madvise(old.start, length, MADV_REMOVE); }); },
                shared_pages},
    replacement{"truncation", truncate_and_regrow, file_pages<MAP_SHARED>},
    replacement{"truncation_under_a_private_mapping", truncate_and_regrow, file_pages<MAP_PRIVATE>},
    replacement{"hole_punch",
                [](buffer old) {
                    ::fallocate(old.file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0,
                                static_cast<off_t>(length));
                },
                file_pages<MAP_SHARED>},
    replacement{"shmdt", [](buffer old) { ::shmdt(old.start), map(old.start, length); },
                segment_pages},
};

class Replacement : public testing::TestWithParam<std::tuple<replacement, bool>> {};

INSTANTIATE_TEST_SUITE_P(, Replacement,
                         testing::Combine(testing::ValuesIn(replacements), testing::Bool()),
                         [](const auto& info) {
                             return std::get<0>(info.param).name +
                                    std::string{std::get<1>(info.param) ? "_unreported" : ""};
                         });

TEST_P(Replacement, IsNeverStale) {
    in_child([] {
        become(unused_user());
        const replacement way = std::get<0>(GetParam());
        pool_rig rig{{{"memory_host_reports", std::get<1>(GetParam()) ? "on" : "off"}}};
        rig.pins.real = std::make_unique<uring_registrar>();
        auto& ring = static_cast<uring_registrar&>(*rig.pins.real);
        const file_descriptor copy{::memfd_create("copy", 0)};
        std::vector<char> sent(length);
        rig.use(std::as_bytes(std::span{sent})); // The heap has grown before a test moves its end.

        const buffer pages = way.make();
        const auto send_filled_with = [&](char fill) {
            std::memset(pages.start, fill, length);
            const lease held = rig.hold({pages.start, length});
            ASSERT_TRUE(held);
            ASSERT_EQ(ring.write(copy.get(), *record_of(held).real, {pages.start, length}), length);
            ASSERT_EQ(::pread(copy.get(), sent.data(), length, 0), length);
            EXPECT_EQ(std::count(sent.begin(), sent.end(), fill), length);
        };
        send_filled_with('a');
        send_filled_with('b');
        if (pages.file < 0 && way.make == private_pages) {
            EXPECT_EQ(rig.pins.pins, 2);
        }
        way.replace(pages);
        send_filled_with('c');
        way.replace(pages);
        send_filled_with('d');
    });
}

} // namespace
} // namespace moor::test
