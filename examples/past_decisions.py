"""For an analyst: from a spreadsheet of past decisions to a policy that explains itself.

The log is simulated. Treatment saves three sick days above 38.5 degrees, and its side effects cost
one. The staff treated four in five above 38 degrees, and one in five of the others.
"""

from pathlib import Path

import spmn_planning as sp

learner = sp.AnytimeSPMN(
    "temperature, ward < care", "care", cost="sick days, side effects", random_state=0
)
model = learner.fit(sp.read_data(Path(__file__).with_name("visits.csv"))).model_

for rule in sp.rules(model):
    print(f"{rule.share:4.0%}  {rule}")
print(model.decide({"temperature": 39.2, "ward": "North"}).to_frame())
print(f"A thermometer saves {model.value_of_information('temperature'):.2f} days a visit.")
found = model.assessment
print(f"It costs {-found.value:.2f} days a visit, against {-found.logged:.2f} as logged.")
sp.draw(model, "policy.svg")
