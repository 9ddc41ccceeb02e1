/* syscalls MS: spends that time in system calls. */
#include <fcntl.h>

#include "workload.h"

int main(int argc, char **argv) {
    REQUIRE(argc == 2);
    static char bytes[65536];
    int fd = open("/dev/urandom", O_RDONLY | O_CLOEXEC);
    for (long long end = cpu_time_us() + atoi(argv[1]) * 1000LL; cpu_time_us() < end;)
        if (read(fd, bytes, sizeof(bytes)) < 0)
            return 1;
    return 0;
}
