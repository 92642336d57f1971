"""For an analyst: from a spreadsheet of past decisions to a policy that explains itself.

The log is simulated. Treatment helps above 38.5 degrees, and the staff treated from about 38.
"""

from pathlib import Path

import numpy as np
import pandas as pd

import spmn_planning as sp

rng, visits = np.random.default_rng(0), 5_000
temperature = rng.normal(38, 1, visits).round(1)
is_treated = rng.random(visits) < np.where(temperature > 38, 0.8, 0.2)
sick_days = 5 + 3 * (temperature > 38.5) * ~is_treated + rng.normal(0, 1, visits)
log = pd.DataFrame(
    {
        "temperature": temperature,
        "ward": rng.choice(["North", "South", None], visits, p=[0.5, 0.4, 0.1]),
        "care": np.where(is_treated, "treat", "wait"),
        "sick days": sick_days.round(1),
        "side effects": 1 * is_treated,
    }
)
Path("visits.csv").write_text(
    "Visits in 2026\n\n" + log.to_csv(sep=";", decimal=",", index=False), "utf-8"
)

learner = sp.AnytimeSPMN(
    "temperature, ward < care", "care", cost="sick days, side effects", random_state=0
)
model = learner.fit(sp.read_data("visits.csv")).model_

for rule in sp.rules(model):
    print(f"{rule.share:4.0%}  {rule}")
print(model.decide({"temperature": 39.2, "ward": "North"}).to_frame())
print(f"A thermometer saves {model.value_of_information('temperature'):.2f} days a visit.")
found = model.assessment
print(
    f"On held-out visits it costs {-found.value:.2f} days, against {-found.logged:.2f} as logged."
)
sp.draw(model, "policy.svg")
