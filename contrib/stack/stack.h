/* Tagged sends and receives among the ranks of a job, for one thread. Calls return 0 on success. */
#ifndef STACK_H
#define STACK_H

#include <stddef.h>

int stack_init(void);
void stack_finalize(void);

unsigned stack_rank(void);
unsigned stack_ranks(void);

/* The buffer is free on return. */
int stack_send(unsigned to, unsigned tag, const void* data, size_t length);
/* Waits for the oldest such message, which must have this length. */
int stack_receive(unsigned from, unsigned tag, void* data, size_t length);

/* Why the last call failed. */
const char* stack_error(void);

#endif
