#!/usr/bin/python3
"""shares.py MS: three functions do the same arithmetic in turn, 60, 30 and 10 parts of it."""

import sys
import time


def most():
    for n in range(6000):
        n % 7 * 3


def some():
    for n in range(3000):
        n % 7 * 3


def least():
    for n in range(1000):
        n % 7 * 3


end = time.process_time() + int(sys.argv[1]) / 1000
while time.process_time() < end:
    most(), some(), least()
