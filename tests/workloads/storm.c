/* storm COUNT COMMAND...: forks, executes and waits for COMMAND, COUNT times over. */
#include "workload.h"

int main(int argc, char **argv) {
    REQUIRE(argc >= 3);
    for (int left = atoi(argv[1]); left > 0; left--) {
        pid_t pid = fork();
        if (pid == 0)
            REQUIRE(execv(argv[2], argv + 2) == 0);
        int status;
        REQUIRE(pid > 0 && waitpid(pid, &status, 0) == pid && status == 0);
    }
    return 0;
}
