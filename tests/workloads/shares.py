#!/usr/bin/python3
"""shares.py MS: three functions do the same arithmetic, and get 60, 30 and 10% of the turns.

The order is random. A fixed one keeps step with the scheduler's slices, which misleads a profiler
that also counts a thread while it waits for a CPU.
"""

import sys
import time


def most():
    for n in range(3000):
        n % 7 * 3


def some():
    for n in range(3000):
        n % 7 * 3


def least():
    for n in range(3000):
        n % 7 * 3


turns, draw = 6 * [most] + 3 * [some] + [least], 1
end = time.process_time() + int(sys.argv[1]) / 1000
while time.process_time() < end:
    draw = draw * 48271 % (2**31 - 1)
    turns[draw % len(turns)]()
