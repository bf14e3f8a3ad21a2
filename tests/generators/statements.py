"""Seeded random functions on small integers, which Python can run as they are written.

They lean on what Warp's code generator gets wrong: a loop's else, variables set in only some branches or turns, tuple
assignments, and operands that a call to their right changes.
"""

import random

HELPERS = """
@wp.func
def bump(a: wp.array(dtype=int), k: int):
    a[k & 3] = (a[k & 3] * 3 + 1) & 255
    return a[(k + 1) & 3]
"""


def function(seed, name):
    """It takes a row of 4 numbers and a number from 0 to 3, may change the row, and returns a number."""
    lines = ["p = int(n)", "q = int(a[0])", *_Writer(random.Random(seed)).block(0, False, 6)]
    body = "".join(f"    {line}\n" for line in lines)
    return f"@wp.func\ndef {name}(a: wp.array(dtype=int), n: int):\n{body}    return p * 256 + q\n"


class _Writer:
    def __init__(self, generator):
        self.random, self.known, self.loops = generator, ["p", "q"], 0

    def number(self, depth=0):
        choice = self.random.randrange(8 if depth < 2 else 3)
        if choice < 3:
            return [self.random.choice(self.known), self.random.choice(self.known), f"a[{self.random.randrange(4)}]"][
                choice
            ]
        left, right = self.number(depth + 1), self.number(depth + 1)
        if choice == 3:
            return f"({left} if {self.test(depth + 1)} else {right})"
        return [f"bump(a, {left})", f"(({left} + {right}) & 255)", f"({left} ^ {right})", f"a[{left} & 3]"][choice - 4]

    def test(self, depth=0):
        choice = self.random.randrange(5 if depth < 2 else 2)
        if choice < 2:
            return f"{self.number(depth + 1)} & {choice + 1} == 0"
        if choice == 2:
            return f"({self.number(2)} & 7) < ({self.number(1)} & 15) < (bump(a, n) & 31)"
        return f"({self.test(depth + 1)} {'and' if choice == 3 else 'or'} {self.test(depth + 1)})"

    def variable(self):
        if (name := self.random.choice("pqrs")) not in self.known:
            self.known.append(name)
        return name

    def block(self, depth, in_loop, length=None):
        lines = [line for _ in range(length or self.random.randint(1, 3)) for line in self.statement(depth, in_loop)]
        return lines if length else [f"    {line}" for line in lines]

    def statement(self, depth, in_loop):
        choice, known = self.random.randrange(10 if depth < 2 else 6), list(self.known)
        if choice < 2:
            value = self.number()
            return [f"{self.variable()} = {value}"]
        if choice == 2:
            values = self.number(2), self.number(1)
            return [f"{', '.join(self.random.sample(known, 2))} = {', '.join(values)}"]
        if choice == 3:
            return [f"{self.random.choice(known)} ^= {self.number()}"]
        if choice == 4:
            return [f"a[{self.number(1)} & 3] = {self.number()}"]
        if choice == 5:
            return [f"if {self.test()}:", f"    {self.random.choice(['break', 'continue']) if in_loop else 'p ^= 5'}"]
        if choice < 8:
            lines = [f"if {self.test()}:", *self.block(depth + 1, in_loop)]
            first, self.known = self.known, known  # Warp refuses a name that only the other branch sets
            lines += ["else:", *self.block(depth + 1, in_loop)] if choice == 7 else []
            self.known = list(dict.fromkeys(first + self.known))
            return lines
        self.loops += 1
        counter = f"turn{self.loops}"
        if self.random.random() < 0.3:
            lines = [f"{counter} = int(0)", f"while {counter} < n and {self.test(1)}:", f"    {counter} += 1"]
        else:
            limit = self.random.choice(["n", "3", f"{self.number(1)} & 3"])
            lines = [f"for {self.variable() if choice == 8 and limit != '3' else counter} in range({limit}):"]
        lines += self.block(depth + 1, True)
        return lines + (["else:", *self.block(depth + 1, in_loop)] if self.random.random() < 0.4 else [])
