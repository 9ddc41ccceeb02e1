/* Spends its time in system calls. */
#include <fcntl.h>

#include "workload.h"

int main(void) {
    static char bytes[65536];
    int fd = open("/dev/urandom", O_RDONLY | O_CLOEXEC);
    for (clock_t end = clock() + CLOCKS_PER_SEC / 5; clock() < end;)
        if (read(fd, bytes, sizeof(bytes)) < 0)
            return 1;
    return 0;
}
