/* Passes a block of counters round the ranks, each of which adds one to them all. */
#include <stdio.h>

#include "stack.h"

enum { counters = 50000, laps = 3 };

static unsigned block[counters];

static int run(void) {
    const unsigned rank = stack_rank();
    const unsigned ranks = stack_ranks();
    const unsigned previous = (rank + ranks - 1) % ranks;
    for (unsigned i = 0; i < counters; i++) block[i] = i;

    for (unsigned lap = 0; lap < laps; lap++) {
        if (rank != 0 && stack_receive(previous, lap, block, sizeof block) != 0) return 1;
        for (unsigned i = 0; i < counters; i++) block[i]++;
        if (stack_send((rank + 1) % ranks, lap, block, sizeof block) != 0) return 1;
        if (rank == 0 && stack_receive(previous, lap, block, sizeof block) != 0) return 1;
    }
    if (rank != 0) return 0;

    unsigned right = 0;
    for (unsigned i = 0; i < counters; i++) right += block[i] == i + laps * ranks;
    printf("After %d laps of %u ranks, %u of %d counters are right.\n", laps, ranks, right,
           counters);
    return 0;
}

int main(void) {
    const int failed = stack_init() != 0 || run() != 0;
    if (failed) fprintf(stderr, "ring: %s\n", stack_error());
    stack_finalize();
    return failed;
}
