/* Spins two inlined calls deep. */
#include "workload.h"

static inline __attribute__((always_inline)) void inner(int ms) {
    SPIN_MS(ms);
}

static inline __attribute__((always_inline)) void middle(int ms) {
    inner(ms);
}

static FRAME void outer(int ms) {
    middle(ms);
}

int main(void) {
    outer(200);
    return 0;
}
