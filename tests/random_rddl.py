"""A seeded generator of small RDDL programs that use most of the discrete language."""

import random

COLOURS = ("@red", "@green", "@blue")
GUARDED_TRUTHS = ("{test} ^ {value}", "{value} ^ {test}", "{value} | ~{test}", "{test} => {value}")
GUARDED_NUMBERS = ("{test} * {value}", "{value} * {test}", "if ({test}) then {value} else 1")


def write_random_problem(folder, seed, flaw=None):
    """Write one program, and return the path of the file that holds its domain and instance.

    With `flaw="types"`, one expression is of a type chosen at random. With `flaw="arithmetic"`, the
    reward has a term that nothing keeps from being undefined.
    """
    path = folder / f"random-{flaw}-{seed}.rddl"
    path.write_text(_Writer(random.Random(seed), flaw).program())
    return path


class _Writer:
    def __init__(self, rng, flaw):
        self.rng = rng
        self.flaw = flaw
        self.picks_until_mistake = rng.randint(1, 40) if flaw == "types" else -1
        self.truths = ["flag", "push"]
        self.colours = ["shade", "paint"]
        self.is_random = False
        self.variables = []

    def program(self):
        rng = self.rng
        self.is_random = True
        shared = self.truth(2)
        self.truths.append("shared")
        flag, shade, height = self.truth(3), self.colour(2), self.whole(3)
        self.truths.append("flag'")
        self.variables = ["?n"]
        lit = self.truth(3)
        self.variables = []
        self.is_random = rng.random() < 0.3
        self.colours.append("shade'")
        reward = f"{self.number(3)} + {self.whole(2)}"
        if self.flaw == "arithmetic":
            self.is_random = False
            reward += f" + {self.truth(1)} * {self.partial(self.whole(1))}"
        options = [
            "action-preconditions { push => (flag | (height > 1)); };",
            "action-preconditions { (paint == @blue) => (exists_{?m : node} [lit(?m)]); };",
            "state-action-constraints { (sum_{?m : node} [touch(?m)]) + push <= 1; };",
        ]
        rules = rng.sample(options[:2], rng.randint(0, 1)) + rng.sample(
            options[2:], rng.randint(0, 1)
        )
        rules += rng.sample(["termination { (height == 3) ^ flag; };"], rng.randint(0, 1))
        rules += rng.sample(["state-invariants { height >= -1; };"], rng.randint(0, 1))
        links = " ".join(f"LINK({a}, {b});" for a in "abc" for b in "abc" if rng.random() < 0.4)
        return f"""
domain generated {{
    types {{ node : object; colour : {{{", ".join(COLOURS)}}}; }};
    pvariables {{
        LINK(node, node) : {{non-fluent, bool, default = false}};
        WEIGHT(node) : {{non-fluent, real, default = 0.5}};
        PRICE(colour) : {{non-fluent, int, default = 1}};
        flag : {{state-fluent, bool, default = false}};
        shade : {{state-fluent, colour, default = @red}};
        height : {{state-fluent, int, default = 0}};
        lit(node) : {{state-fluent, bool, default = false}};
        shared : {{interm-fluent, bool}};
        push : {{action-fluent, bool, default = false}};
        paint : {{action-fluent, colour, default = @red}};
        touch(node) : {{action-fluent, bool, default = false}};
    }};
    cpfs {{
        shared = {shared};
        flag' = {flag};
        shade' = {shade};
        height' = max[-2, min[3, {height}]];
        lit'(?n) = {lit};
    }};
    reward = {reward};
    {" ".join(rules)}
}}
non-fluents constants {{
    domain = generated;
    objects {{ node : {{a, b, c}}; }};
    non-fluents {{ {links} WEIGHT(b) = {rng.random():.3f}; PRICE(@blue) = {rng.randint(-2, 4)}; }};
}}
instance generated_instance {{
    domain = generated;
    non-fluents = constants;
    init-state {{ lit(b); }};
    max-nondef-actions = {rng.randint(1, 2)};
    horizon = 4;
    discount = {rng.choice(["1.0", "0.9"])};
}}
"""

    def pick(self, depth, leaves, branches, draws=()):
        self.picks_until_mistake -= 1
        if self.picks_until_mistake == 0:
            return self.rng.choice([self.truth, self.colour, self.whole, self.number])(depth)
        if depth <= 0 or self.rng.random() < 0.1:
            return self.rng.choice(leaves)
        return f"({self.rng.choice([*branches, *(draws if self.is_random else ())])()})"

    def over_nodes(self, operator, body, joiner=None):
        name = f"?v{len(self.variables)}"
        guard = f"LINK({self.rng.choice([*self.variables, name])}, {name}) {joiner} "
        self.variables.append(name)
        inner = body()
        self.variables.pop()
        guarded = joiner and self.rng.random() < 0.5
        return f"{operator}_{{{name} : node}} [{guard if guarded else ''}{inner}]"

    def conditional(self, depth, branch):
        return f"if ({self.truth(depth)}) then {branch(depth)} else {branch(depth)}"

    def partial(self, argument):
        """A real function that has a value wherever its argument is positive."""
        form = self.rng.choice(["(1.5 / {})", "ln[{}]", "sqrt[{} - 1]", "pow[{}, -0.5]"])
        return form.format(argument)

    def guarded(self, depth, forms, operation):
        """One of `forms`, in which `{test}` guards `{value}`, an operation on a whole number."""
        was_random, self.is_random = self.is_random, False
        argument = self.whole(depth)
        self.is_random = was_random
        return self.rng.choice(forms).format(test=f"({argument} > 0)", value=operation(argument))

    def truth(self, depth):
        d, choice = depth - 1, self.rng.choice
        leaves = self.truths + [f"{name}({v})" for v in self.variables for name in ("lit", "touch")]
        return self.pick(
            depth,
            leaves,
            [
                lambda: f"~{self.truth(d)}",
                lambda: f"{self.truth(d)} {choice(['^', '|', '=>', '<=>'])} {self.truth(d)}",
                lambda: (
                    f"{self.whole(d)} {choice(['<', '<=', '>', '>=', '==', '~='])} {self.whole(d)}"
                ),
                lambda: f"{self.colour(d)} == {self.colour(0)}",
                lambda: self.over_nodes("exists", lambda: self.truth(d), "^"),
                lambda: self.over_nodes("forall", lambda: self.truth(d), "=>"),
                lambda: self.conditional(d, self.truth),
                lambda: self.guarded(d, GUARDED_TRUTHS, lambda x: f"({self.partial(x)} > 0.61)"),
            ],
            [
                lambda: f"Bernoulli({self.rng.uniform(0.1, 0.9):.2f})",
                lambda: f"Bernoulli(1 / (1.2 + abs[{self.number(d)}]))",
                lambda: f"if ({self.truth(d)}) then Bernoulli(0.8) else {self.truth(d)}",
            ],
        )

    def colour(self, depth):
        d = depth - 1
        return self.pick(
            depth,
            [*self.colours, *COLOURS],
            [
                lambda: self.conditional(d, self.colour),
                lambda: (
                    f"switch ({self.rng.choice(self.colours)}) "
                    f"{{ case @green : {self.colour(d)}, default : {self.colour(d)} }}"
                ),
                lambda: "argmax_{?c : colour} [PRICE(?c) * height]",
            ],
            [
                lambda: (
                    "Discrete(colour, @red : 0.2, @green : 0.5 * flag, @blue : 0.8 - 0.5 * flag)"
                ),
                lambda: "UnnormDiscrete_{?c : colour} [abs[PRICE(?c) + height] + (?c == shade)]",
            ],
        )

    def whole(self, depth):
        d, choice = depth - 1, self.rng.choice
        return self.pick(
            depth,
            ["height", "PRICE(shade)", "0", "1", "2"],
            [
                lambda: f"{self.whole(d)} {choice('+-*')} {self.whole(d)}",
                lambda: f"{self.whole(d)} + {self.truth(d)}",
                lambda: f"{choice(['min', 'max'])}[{self.whole(d)}, {self.whole(d)}]",
                lambda: f"{choice(['mod', 'div'])}[{self.whole(d)}, {choice(['2', '3', '-2'])}]",
                lambda: self.over_nodes("sum", lambda: self.truth(d), "^"),
                lambda: self.over_nodes(choice(["max", "min", "prod"]), lambda: self.whole(d)),
                lambda: self.conditional(d, self.whole),
                lambda: self.guarded(
                    d, GUARDED_NUMBERS, lambda x: f"{choice(['mod', 'div'])}[{self.whole(d)}, {x}]"
                ),
                lambda: f"{choice(['round', 'floor', 'ceil'])}[{self.whole(d)} / 2]",
            ],
            [lambda: "Binomial(2, 0.3 + 0.4 * flag)"],
        )

    def number(self, depth):
        d, choice = depth - 1, self.rng.choice
        return self.pick(
            depth,
            ["0.25", "-1.5", "height", *(f"WEIGHT({v})" for v in self.variables)],
            [
                lambda: f"{self.number(d)} {choice('+-*')} {self.number(d)}",
                lambda: f"{self.truth(d)} * {self.number(d)}",
                lambda: f"{choice(['abs', 'tanh', 'cos'])}[{self.number(d)}]",
                lambda: self.over_nodes("sum", lambda: self.number(d), "*"),
                lambda: self.over_nodes("avg", lambda: self.number(d)),
                lambda: self.conditional(d, self.number),
                lambda: self.guarded(d, GUARDED_NUMBERS, self.partial),
            ],
        )
