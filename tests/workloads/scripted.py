"""scripted.py MS SCENE...: each scene spends MS of CPU time in zlib, and prints as a line of JSON
the stack that the interpreter itself reports there: name, file and line, outermost first."""

import sys
import time
import zlib

DATA = bytes(n * n % 251 for n in range(1 << 12)) * 16


def burn():
    end = time.thread_time() + int(sys.argv[1]) / 1000
    while time.thread_time() < end:
        stack = zlib.compress(DATA) and sys._getframe().f_lineno
    frame, stack = sys._getframe(1), [("burn", __file__, stack)]
    while frame:
        code = frame.f_code
        stack.append((getattr(code, "co_qualname", code.co_name), code.co_filename, frame.f_lineno))
        frame = frame.f_back
    calls = ", ".join('["%s", "%s", %d]' % call for call in reversed(stack))
    sys.stdout.buffer.write(("[%s]\n" % calls).encode())


class Chain:
    def __init__(self):
        self.outer()

    def outer(self):
        def inner(_):
            return burn()

        return sorted(
            [1],
            key=inner,
        )


def chain():
    Chain()


def numbers():
    yield 1
    yield burn()


def relay():
    yield from numbers()


def generators():
    return list(number for number in relay())


def coroutines():
    import asyncio

    async def leaf():
        await asyncio.sleep(0)
        burn()

    async def task():
        await leaf()

    async def main():
        await asyncio.gather(task(), asyncio.sleep(0))

    asyncio.run(main())


def threads():
    import threading

    def left():
        burn()

    def right():
        burn()

    started = [threading.Thread(target=each) for each in (left, right)]
    for thread in started:
        thread.start()
    for thread in started:
        thread.join()


def größe():
    exec(compile("def 𠀀(): burn()\n𠀀()", "/源/😀.py", "exec"))


def 函数():
    größe()


def recursion(depth=500):
    return recursion(depth - 1) if depth > 1 else burn()


def long_function():
    exec(compile("def long():\n" + "    x = [1, 2]; del x\n\n" * 200 + "    burn()\nlong()",
                 "long.py", "exec"))


for scene in sys.argv[2:]:
    globals()[scene]()
