#include "command.h"

#include <signal.h>
#include <sys/pidfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/memory.h"
#include "identity.h"

/* Senders such as timeout(1) signal both us and our group, so two may be one request. */
#define TERMINATIONS_BEFORE_KILL 3

struct Command {
    const char *const *argv;
    Identity *identity; /* NULL: ours */
    sigset_t caught, original_mask;
    sighandler_t original_on_child;
    pid_t pid; /* 0 before the fork, and once it is reaped */
    int pidfd;
    int channel; /* a byte lets the child go; it answers with an errno, or hangs up by exec */
    int64_t start_ns;
};

int command_new(const char *const *argv, const char *user, Command **ret, Error *error) {
    Identity *identity = NULL;
    int r = identity_choose(user, &identity, error);
    if (r < 0)
        return r;

    *ret = NEW(Command);
    **ret = (Command){.argv = argv, .identity = identity, .pidfd = -1, .channel = -1};
    return 0;
}

void command_free(Command *command) {
    closep(&command->channel);
    closep(&command->pidfd);
    if (command->pid > 0)
        TEMP_FAILURE_RETRY(waitpid(command->pid, NULL, 0));
    identity_freep(&command->identity);
    free(command);
}

void command_catch_signals(Command *command) {
    static const int signals[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGPIPE, SIGCHLD};
    sigemptyset(&command->caught);
    for (size_t i = 0; i < ELEMENTSOF(signals); i++)
        sigaddset(&command->caught, signals[i]);
    sigprocmask(SIG_BLOCK, &command->caught, &command->original_mask);
    /* Were it ignored, the kernel would discard the exit status. */
    command->original_on_child = signal(SIGCHLD, SIG_DFL);
}

static int run_child(const Command *command, int channel) {
    int r = command->identity ? identity_assume(command->identity) : 0;
    char go;
    if (TEMP_FAILURE_RETRY(read(channel, &go, sizeof(go))) <= 0)
        return COMMAND_EXIT_OWN_FAILURE;

    /* Negative for our own failure, positive for that of exec. */
    int report = r;
    if (r >= 0) {
        signal(SIGCHLD, command->original_on_child);
        sigprocmask(SIG_SETMASK, &command->original_mask, NULL);
        execvp(command->argv[0], (char *const *)command->argv);
        report = errno;
    }
    send(channel, &report, sizeof(report), MSG_NOSIGNAL);
    return COMMAND_EXIT_CANNOT_RUN;
}

int command_fork(Command *command, Error *error) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return error_set(error, -errno, "cannot make a socket pair: %m");
    _cleanup_close_ int child_end = ends[1];
    command->channel = ends[0];

    command->pid = fork();
    if (command->pid == 0) {
        close(command->channel);
        _exit(run_child(command, child_end));
    }
    command->pidfd = command->pid < 0 ? -1 : pidfd_open(command->pid, 0);
    if (command->pidfd < 0)
        return error_set(error, -errno, "cannot start a process for %s: %m", command->argv[0]);
    return 0;
}

int command_pidfd(const Command *command) {
    return command->pidfd;
}

static void command_signal(const Command *command, int number) {
    pidfd_send_signal(command->pidfd, number, NULL, 0);
}

/* A Ctrl-C from before the fork has reached only us. */
static void pass_early_interrupt(const Command *command) {
    sigset_t pending;
    if (sigpending(&pending) == 0 && sigismember(&pending, SIGINT))
        command_signal(command, SIGINT);
}

int command_release(Command *command, Error *error) {
    const char *name = command->argv[0];
    int report = 0;
    pass_early_interrupt(command);
    command->start_ns = clock_boot_ns();
    if (send(command->channel, "", 1, MSG_NOSIGNAL) < 0 ||
        TEMP_FAILURE_RETRY(read(command->channel, &report, sizeof(report))) <= 0)
        return 0; /* it runs, or was killed: command_wait() tells which */

    if (report < 0)
        return error_with_cure(error, COMMAND_EXIT_OWN_FAILURE, "Run it with sudo, or --user root.",
                               "cannot change user to run %s: %s", name, strerror(-report));
    if (report == ENOENT)
        return error_with_cure(error, COMMAND_EXIT_NOT_FOUND,
                               strchr(name, '/')
                                   ? "Check the path and, for a script, its interpreter."
                                   : "Check the name, or give its path: sudo sets its own $PATH.",
                               "cannot run %s: command not found", name);
    return error_with_cure(error, COMMAND_EXIT_CANNOT_RUN,
                           command->identity
                               ? "Check that its user may execute it, or choose one with --user."
                               : "Check that it is a program that you may execute.",
                           "cannot run %s: %s", name, strerror(report));
}

/* A script's background jobs inherit an ignored SIGINT, so passing that on would end nothing. */
static int signal_to_pass(int number) {
    struct sigaction action;
    bool ignored = sigaction(number, NULL, &action) == 0 && action.sa_handler == SIG_IGN;
    return number == SIGINT && ignored ? SIGTERM : number;
}

CommandEnd command_wait(Command *command) {
    int status = 0;
    unsigned terminations = 0;
    while (waitpid(command->pid, &status, WNOHANG) == 0) {
        siginfo_t info;
        int number = sigwaitinfo(&command->caught, &info);
        if (number < 0 || number == SIGCHLD || number == SIGPIPE)
            continue;
        /* A key at the terminal has signalled the whole process group, the command included. */
        if (info.si_code == SI_KERNEL && number != SIGHUP && getpgid(command->pid) == getpgrp())
            continue;
        bool insistent = number == SIGTERM && ++terminations >= TERMINATIONS_BEFORE_KILL;
        command_signal(command, insistent ? SIGKILL : signal_to_pass(number));
        command_signal(command, SIGCONT);
    }
    command->pid = 0;
    return (CommandEnd){
        .exit_code = WIFEXITED(status) ? WEXITSTATUS(status) : -1,
        .signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0,
        .elapsed_ns = clock_boot_ns() - command->start_ns,
    };
}
