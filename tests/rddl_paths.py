"""Writing one-file problems, and playing them on each of the three simulators."""

from spmn_envs.gym.making import make_discrete_env, make_env

PATHS = {
    "compiled": make_env,
    "reference": lambda *files: make_env(*files, backend="pyrddlgym"),
    "slow": make_discrete_env,
}
"""Each makes an environment with listed actions from a problem's files."""

COUNTER = "n : {state-fluent, int, default = 0}; go : {action-fluent, bool, default = false};"


def domain(reward="0", pvariables="", cpfs="n' = n + 1;", more="", name="d"):
    """By default, `n` counts the steps and the action `go` does nothing."""
    return f"""domain {name} {{
        types {{ colour : {{@red, @blue}}; size : {{@small, @large}}; }};
        pvariables {{ {COUNTER} {pvariables} }};
        cpfs {{ {cpfs} }};
        reward = {reward};
        {more}
    }}
    """


def instance(more="", name="i", of="d"):
    return f"instance {name} {{ domain = {of}; {more} horizon = 3; discount = 1.0; }}\n"


def write(folder, *blocks, name="problem.rddl"):
    (folder / name).write_text("".join(blocks))
    return folder / name


def rewards(env, action=0):
    """Of one episode in which the same action is asked for throughout."""
    env.reset(seed=0)
    found, over = [], False
    while not over:
        _, reward, terminated, truncated, _ = env.step(action)
        found.append(reward)
        over = terminated or truncated
    return found
