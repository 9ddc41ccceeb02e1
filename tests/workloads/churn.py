"""churn.py MS: makes, runs and frees code as fast as it can, in every way that a frame is entered
and left. The functions of round N are in file churn-N, and have N in their names."""

import sys
import time

SOURCE = """\
def leaf_N(x=0): return x
def by_c_N(): return list(map(leaf_N, range(9)))
def yields_N(): yield leaf_N(); yield by_c_N()
def drains_N(): return list(yields_N())
def throws_N(): made = yields_N(); next(made); made.close()
def raises_N(): return leaf_N() / 0
class Dies_N:
    def __init__(self): leaf_N()
    def __del__(self): leaf_N()
def top_N():
    for _ in range(30):
        leaf_N(); by_c_N(); drains_N(); throws_N(); Dies_N()
        try: raises_N()
        except ZeroDivisionError: pass
top_N()
"""


def churn():
    end, number = time.process_time() + int(sys.argv[1]) / 1000, 0
    while time.process_time() < end:
        number += 1
        names = {}
        exec(compile(SOURCE.replace("_N", f"_{number}"), f"churn-{number}", "exec"), names)
        names.clear()


churn()
