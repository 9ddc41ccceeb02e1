/* spin MS [COMMAND...]: spins in the function NAME, then becomes COMMAND. It can pause on either
 * side of the spin. Built with -shared, it is a library for plugins.c. */
#include "workload.h"

#ifndef NAME
#define NAME spin
#endif

FRAME void NAME(int ms) {
    SPIN_MS(ms);
}

int main(int argc, char **argv) {
    REQUIRE(argc >= 2);
    pause_for_test();
    NAME(atoi(argv[1]));
    pause_for_test();
    if (argc > 2)
        REQUIRE(execv(argv[2], argv + 2) == 0);
    return 0;
}
