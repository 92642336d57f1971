"""An agent that keeps learning, and recovers when Navigation's safe and risky columns swap."""

import re
from pathlib import Path

import spmn_planning as sp
from spmn_envs.catalog import find_source

source = find_source("navigation")
text = source.instance.read_text("utf-8")
safe, risky = re.findall(r"P\(.*?\) = ([\d.]+)", text)
Path("swapped.rddl").write_text(
    re.sub(f"{safe}|{risky}", lambda found: risky if found[0] == safe else safe, text), "utf-8"
)
before = sp.problem("navigation")
after = sp.problem(source.domain, "swapped.rddl", horizon=5, noop=False)


first = sp.RecurrentSPMN(random_state=0).fit(sp.collect(before, 100_000)).model_
models, values = {0.0: first, 0.02: first}, {}
print(f"The optimum is now {sp.solve(after).value:.2f}.\nepisodes  remembering  forgetting")
for day in range(8):
    for forgetting, model in models.items():
        values[forgetting] = sp.evaluate(model, after, batches=1, runs=1).exact
        episodes = sp.collect(after, 100, seed=day, policy=model, epsilon=0.25)
        models[forgetting] = sp.update(model, episodes, forgetting)
    print(f"{100 * day:8}  {values[0.0]:11.2f}  {values[0.02]:10.2f}")
