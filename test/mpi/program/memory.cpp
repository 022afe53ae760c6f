#include <algorithm>
#include <array>
#include <cstdio>
#include <memory>

#include <malloc.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "test/mpi/program/scenarios.hpp"

namespace moor::test {
namespace {

/// Large enough to be pinned, and small enough to stay cached inside the limit.
constexpr std::size_t length = 320_KiB;
constexpr int writable = PROT_READ | PROT_WRITE;
constexpr int anonymous = MAP_PRIVATE | MAP_ANONYMOUS;

region map(std::byte* where, std::size_t size, int protection, int flags, int file = -1) {
    auto* start = ::mmap(where, size, protection, flags, file, 0);
    require(start != MAP_FAILED, "mmap");
    return {static_cast<std::byte*>(start), size};
}

void unmap(const_region pages) {
    require(::munmap(const_cast<std::byte*>(pages.data()), pages.size()) == 0, "munmap");
}

void map_again(region pages) {
    map(pages.data(), pages.size(), writable, anonymous | MAP_FIXED_NOREPLACE);
}

void map_over(region pages) {
    map(pages.data(), pages.size(), writable, anonymous | MAP_FIXED);
}

void move_pages(region from, region to) {
    require(::mremap(from.data(), from.size(), to.size(), MREMAP_MAYMOVE | MREMAP_FIXED,
                     to.data()) == to.data(),
            "mremap");
}

/// Far from where the kernel maps by itself, so that no other thread takes a vacated address.
region map_apart(std::size_t slot) {
    auto* where =
        reinterpret_cast<std::byte*>((1UL << 37U) + slot * 16_MiB); // NOLINT(*-int-to-ptr)
    return map(where, length, writable, anonymous);
}

/// Each leaves other pages at the same address.
constexpr std::array<void (*)(region), 8> replacements{
    [](region pages) {
        unmap(pages);
        map_again(pages);
    },
    [](region pages) { // Behind the C library's back.
        ::syscall(SYS_munmap, pages.data(), pages.size());
        require(::syscall(SYS_mmap, pages.data(), pages.size(), writable,
                          anonymous | MAP_FIXED_NOREPLACE, -1, 0) != -1,
                "raw mmap");
    },
    map_over,
    [](region pages) { map_over(pages.subspan(128_KiB, 64_KiB)); },
    [](region pages) { move_pages(map(nullptr, pages.size(), writable, anonymous), pages); },
    [](region pages) {
        const auto elsewhere = map(nullptr, pages.size(), writable, anonymous);
        move_pages(pages, elsewhere);
        map_again(pages);
        unmap(elsewhere);
    },
    [](region pages) {
        require(::madvise(pages.data(), pages.size(), MADV_DONTNEED) == 0, "madvise");
    },
    [](region pages) {
        require(::syscall(SYS_madvise, pages.data(), pages.size(), MADV_DONTNEED) == 0,
                "raw madvise");
    },
};

using file = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

file file_of(const pattern& content, std::size_t size) {
    buffer data(size);
    content.fill(data);
    file made{std::tmpfile(), std::fclose};
    require(made && std::fwrite(data.data(), 1, size, made.get()) == size &&
                std::fflush(made.get()) == 0,
            "cannot write a temporary file");
    return made;
}

} // namespace

/// A stale registration would send the previous round's bytes, or receive into pages now gone.
void replaced_mappings(const world& job) {
    const auto out = map_apart(0);
    const auto in = map_apart(1);
    std::size_t round = 0;
    for (const auto replace : replacements) {
        for (const auto replaced : {out, in, out, in}) {
            job.exchange(out, in, round++);
            replace(replaced);
            job.exchange(out, in, round++);
        }
    }
    unmap(out);
    unmap(in);
}

/// malloc first maps each buffer by itself, then takes them from a heap that it trims.
void replaced_allocations(const world& job) {
    std::size_t round = 0;
    for (const auto mapped_from : {length, 16_MiB}) {
        ::mallopt(M_MMAP_THRESHOLD, static_cast<int>(mapped_from));
        for (int turn = 0; turn < 8; ++turn) {
            ::malloc_trim(0);
            buffer out(length);
            buffer in(length);
            job.exchange(out, in, round++);
        }
    }
}

void read_only_buffers(const world& job) {
    // The writable half comes first, so that a cached neighbour invites merging.
    const auto both = map(nullptr, 2 * length, writable, anonymous);
    const auto in = both.first(length);
    const auto out = both.last(length);
    for (std::size_t round = 0; round < 4; ++round) {
        require(::mprotect(out.data(), length, writable) == 0, "mprotect");
        job.outgoing(round).fill(out);
        require(::mprotect(out.data(), length, PROT_READ) == 0, "mprotect");
        job.pass(out, in, round);
    }
    require(::mprotect(out.data(), length, writable) == 0, "mprotect");
    job.exchange(in, out, 4); // What was pinned for reading must now take writes.

    static constexpr auto constant = [] {
        std::array<std::byte, 200_KiB> data{};
        for (unsigned next = 0; auto& one : data) one = static_cast<std::byte>(next++ % 251);
        return data;
    }();
    requests all;
    all.send(constant, job.right);
    all.receive(in.first(constant.size()), job.left);
    all.wait();
    require(std::ranges::equal(in.first(constant.size()), constant), "wrong constant data");
    unmap(both);
}

void file_backed_buffers(const world& job) {
    std::size_t round = 0;
    for (const auto size : {length, tight_limit + 1}) {
        buffer in(size);
        for (const int sharing : {MAP_SHARED, MAP_PRIVATE}) {
            const auto stored = file_of(job.outgoing(round), size);
            const auto out = map(nullptr, size, PROT_READ, sharing, ::fileno(stored.get()));
            job.pass(out, in, round++);

            // Truncation replaces the pages under the mapping, and no unmapping tells of it.
            job.outgoing(round).fill(in);
            require(::ftruncate(::fileno(stored.get()), 0) == 0 &&
                        ::pwrite(::fileno(stored.get()), in.data(), size, 0) == count_of(in),
                    "cannot rewrite the file");
            job.pass(out, in, round++);
            unmap(out);
        }

        const auto stored = file_of(job.outgoing(0), size);
        const auto into_file = map(nullptr, size, writable, MAP_SHARED, ::fileno(stored.get()));
        job.exchange(in, into_file, round++);
        unmap(into_file);
    }
}

} // namespace moor::test
