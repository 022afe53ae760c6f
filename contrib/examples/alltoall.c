// An ordinary MPI program, which knows nothing of moor: an all-to-all over 40 MiB of rotating
// buffers, with every byte checked.
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>

enum { rounds = 20, words = (1 << 20) / sizeof(uint64_t) };

static uint64_t sent[rounds][words];
static uint64_t received[rounds][words];

static uint64_t word_for(int round, int from, int to, int index) {
    const uint64_t place = ((round * 4096ULL + from) * 4096 + to) * words + index;
    return (place + 1) * 0x9e3779b97f4a7c15; // Spreads every difference over all eight bytes.
}

int main(int argc, char** argv) {
    int rank = 0;
    int ranks = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    const int block = words / ranks;

    for (int round = 0; round < rounds; ++round) {
        for (int i = 0; i < block * ranks; ++i) {
            sent[round][i] = word_for(round, rank, i / block, i % block);
        }
        MPI_Alltoall(sent[round], block, MPI_UINT64_T, received[round], block, MPI_UINT64_T,
                     MPI_COMM_WORLD);
        for (int i = 0; i < block * ranks; ++i) {
            if (received[round][i] != word_for(round, i / block, rank, i % block)) {
                fprintf(stderr, "rank %d: wrong data from rank %d\n", rank, i / block);
                MPI_Abort(MPI_COMM_WORLD, 1);
            }
        }
    }

    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) {
        printf("All-to-all among %d ranks, %zu MiB of buffers each: every byte is right.\n", ranks,
               (sizeof sent + sizeof received) >> 20);
        fflush(stdout);
    }
    MPI_Finalize();
    return 0;
}
