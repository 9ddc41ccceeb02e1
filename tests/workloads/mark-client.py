"""Makes marks as its arguments say, like mark-client.c."""

import os
import resource
import sys
import threading

import profd_mark


def block(name):
    with profd_mark.block(name):
        pass


def thread(name):
    worker = threading.Thread(target=block, args=(name,))
    worker.start()
    worker.join()


def child(name):
    if os.fork() == 0:
        block(name)
        os._exit(0)
    os.wait()


def starved(name):
    before = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (0, before[1]))
    block(name)
    resource.setrlimit(resource.RLIMIT_NOFILE, before)


def flood(name):
    block(name)
    before = resource.getrusage(resource.RUSAGE_SELF).ru_nvcsw
    for _ in range(999):
        block(name)
    sleeps = resource.getrusage(resource.RUSAGE_SELF).ru_nvcsw - before
    print(sleeps, os.open(os.devnull, os.O_RDONLY), flush=True)
    sys.stdin.read()


def close(_):
    os.closerange(3, 1024)


ACTIONS = {action.__name__: action for action in (thread, child, starved, flood, close)}
for word in sys.argv[1:]:
    ACTIONS.get(word, block)(word)
