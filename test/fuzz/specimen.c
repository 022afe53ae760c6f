// The least that looks like a plug-in, so that most mutations hit something that is read.
__attribute__((section(".moor.1.rte.1"))) const int moor_rte_fuzzed = 0;
